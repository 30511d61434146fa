"""How a run's inputs and the places for its outputs lie in memory.

A binding keeps one from run to run, so that only what was bound anew is looked at again.
"""

from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Any, TypeAlias

import numpy as np

from epkit.execution.lending import Offer
from epkit.execution.traffic import is_same
from epkit.memory.value import OrtValue
from epkit.session.extents import Extents, extent_of
from epkit.session.feeds import Feeds
from epkit_api import DeviceTensor, MemoryInfo
from epkit_api.contract.memory import Tensor, memory_of
from epkit_api.toolkit.columns import others, where

Target: TypeAlias = Tensor | MemoryInfo | None
"""Where an output goes: into a tensor, into a memory, or nowhere but where it was computed."""

_form_of = attrgetter("shape", "dtype", "flags.num")


class Arrangement:
    def __init__(
        self, checker: Feeds, feeds: Mapping[str, Any], targets: Mapping[int, Target]
    ) -> None:
        self._checker, self.targets = checker, targets
        self.inputs = checker.gather(feeds)
        self.places = list(targets.values())
        """The targets by position, as `written` numbers them."""
        self.read, self.written = Extents(self.inputs), Extents(self.places)
        self._fed, self._feed_count = list(map(feeds.get, checker.names)), len(feeds)
        self._converted = set(where(map(_is_converted, self._fed, self.inputs)))
        self.overwritten: set[int] = set()
        """The inputs that some target overlaps."""
        self.offer, self.is_reused = self._offer(), False
        items, twice = enumerate([*self.inputs, *self.places]), set(self.offer.lies_on.values())
        self._arrays = {at: item for at, item in items if _is_array(item) and at not in twice}
        self._forms = {at: _form_of(array) for at, array in self._arrays.items()}

    def follows(
        self, checker: Feeds, feeds: Mapping[str, Any], targets: Mapping[int, Target]
    ) -> bool:
        """Take in what was bound since the last run. If that fails, it is of no more use."""
        is_alike = checker is self._checker and len(feeds) == self._feed_count
        if (
            not is_alike
            or list(targets) != list(self.targets)
            or others(targets.values(), self.places)
        ):
            return False
        if list(map(_form_of, self._arrays.values())) != list(self._forms.values()):
            return False  # numpy lets an array be reshaped, recast or frozen in place
        fed, self.is_reused = list(map(feeds.get, checker.names)), True
        changed = sorted({*self._converted, *others(fed, self._fed)})
        return all(self._replace(at, fed[at], checker.one(at, feeds)) for at in changed)

    def _replace(self, index: int, fed: object, item: Any) -> bool:
        """It fails if the offer would change."""
        old, extent = self.inputs[index], extent_of(item)
        if index in self.overwritten or self.written.meeting(extent):
            return False
        if memory_of(item) != memory_of(old) or _is_array(item) != _is_array(old):
            return False
        if _is_array(item):
            self._arrays[index], self._forms[index] = item, _form_of(item)
        self._fed[index], self.inputs[index] = fed, item
        self.read.put(index, extent)
        (self._converted.add if _is_converted(fed, item) else self._converted.discard)(index)
        return True

    def _offer(self) -> Offer:
        outputs: dict[int, Tensor] = {}
        lies_on: dict[int, int] = {}
        for index, target in self.targets.items():
            if not isinstance(target, np.ndarray | DeviceTensor):
                continue
            extent = extent_of(target)
            under = self.read.meeting(extent)
            self.overwritten.update(under)
            if len(self.written.meeting(extent)) > 1 or not _is_plain(target):
                continue
            if len(under) == 1 and _coincide(self.inputs[under[0]], target):
                # Both may have been bound by address. Programs know them as one by identity.
                self.inputs[under[0]], lies_on[index] = target, under[0]
            elif under:
                continue
            outputs[index] = target
        return Offer(outputs, lies_on, list(map(memory_of, self.inputs)))


Arranger: TypeAlias = Callable[[Feeds, Mapping[str, Any], Mapping[int, Target]], Arrangement]


def _is_array(item: object) -> bool:
    return isinstance(item, np.ndarray)


def _is_converted(fed: object, item: object) -> bool:
    """Whether the run takes a copy, which the next one must make again."""
    return item is not (fed.item if isinstance(fed, OrtValue) else fed)


def _is_plain(tensor: Tensor) -> bool:
    return isinstance(tensor, DeviceTensor) or bool(tensor.flags.carray)


def _coincide(item: Any, target: Tensor) -> bool:
    if not isinstance(item, np.ndarray | DeviceTensor):
        return False
    return (item.shape, item.dtype) == (target.shape, target.dtype) and is_same(item, target)
