"""How a run's inputs and the places for its outputs lie in memory.

A binding keeps one from run to run, so that only what was bound anew is looked at again.
"""

from collections.abc import Callable, Iterable, Mapping
from operator import attrgetter
from typing import Any, TypeAlias

import numpy as np

from epkit.execution.lending import Offer
from epkit.execution.traffic import is_same
from epkit.memory.value import OrtValue
from epkit.session.extents import Extent, Extents, extent_of
from epkit.session.feeds import Feeds
from epkit_api import DeviceTensor, MemoryInfo
from epkit_api.caching import cached_property
from epkit_api.contract.memory import TENSORS, Tensor, memory_of
from epkit_api.toolkit.columns import picked, picker, where

Target: TypeAlias = Tensor | MemoryInfo | None
"""Where an output goes: into a tensor, into a memory, or nowhere but where it was computed."""

_form_of = attrgetter("shape", "dtype", "flags.num")
_NO_TENSOR = object()


class Arrangement:
    """Each run that has no binding makes one, so most of it is worked out on demand."""

    def __init__(
        self, checker: Feeds, feeds: Mapping[str, Any], targets: Mapping[int, Target]
    ) -> None:
        self._checker, self.targets = checker, targets
        self.inputs = checker.gather(feeds)
        self.indices = list(targets)
        self.wanted = picker(self.indices)
        self.tensors: list[Any] = [
            t if isinstance(t, TENSORS) else _NO_TENSOR for t in targets.values()
        ]
        """The targets by position, as `written` numbers them."""
        extents = {at: extent_of(t) for at, t in enumerate(self.tensors) if t is not _NO_TENSOR}
        self.written = Extents(extents.items())
        self.overwritten: set[int] = set()
        """The inputs that some target overlaps."""
        self.offer = self._offer(extents) if extents else None

    @cached_property
    def read(self) -> Extents:
        """An input on the host that was bound anew is left as it was."""
        return Extents(enumerate(map(extent_of, self.inputs)))

    def _offer(self, extents: Mapping[int, Extent]) -> Offer:
        outputs: dict[int, Tensor] = {}
        lies_on: dict[int, int] = {}
        for at, extent in extents.items():
            target, under = self.tensors[at], self.read.meeting(extent)
            self.overwritten.update(under)
            if len(self.written.meeting(extent)) > 1 or not _is_plain(target):
                continue
            if len(under) == 1 and _coincide(self.inputs[under[0]], target):
                # Both may have been bound by address. Programs know them as one by identity.
                self.inputs[under[0]], lies_on[self.indices[at]] = target, under[0]
            elif under:
                continue
            outputs[self.indices[at]] = target
        return Offer(outputs, lies_on, list(map(memory_of, self.inputs)))


class KeptArrangement(Arrangement):
    def __init__(
        self, checker: Feeds, feeds: Mapping[str, Any], targets: Mapping[int, Target]
    ) -> None:
        super().__init__(checker, feeds, targets)
        self._feed_count, self._fed = len(feeds), list(map(feeds.get, checker.names))
        twice = set(self.offer.lies_on.values()) if self.offer else set()
        converted = set(where(map(_is_converted, self._fed, self.inputs))) - twice
        self._converted = set(picked(checker.names, converted))
        items = enumerate([*self.inputs, *self.tensors])
        self._arrays = {at: x for at, x in items if isinstance(x, np.ndarray) and at not in twice}
        self._forms = {at: _form_of(array) for at, array in self._arrays.items()}

    def follows(self, checker: Feeds, feeds: Mapping[str, Any], rebound: Iterable[str]) -> bool:
        """Take in the inputs that were bound since. If that fails, this is of no more use."""
        if checker is not self._checker or len(feeds) != self._feed_count:
            return False
        if self._arrays and list(map(_form_of, self._arrays.values())) != [*self._forms.values()]:
            return False  # numpy lets an array be reshaped, recast or frozen in place
        if self.offer is None:
            self.offer = self._offer({})
        for name in {*rebound, *self._converted}:
            index = checker.numbers[name]
            is_as_before = feeds.get(name) is self._fed[index] and name not in self._converted
            if not (is_as_before or self._replace(index, name, feeds)):
                return False
        return True

    def _replace(self, index: int, name: str, feeds: Mapping[str, Any]) -> bool:
        """It fails if the offer would change."""
        fed, old, item = feeds.get(name), self.inputs[index], self._checker.one(index, feeds)
        extent = extent_of(item)
        if index in self.overwritten or self.written.meeting(extent) or type(item) is not type(old):
            return False
        if isinstance(item, DeviceTensor):
            if item.memory != old.memory:
                return False
            self.read.put(index, extent)
        elif isinstance(item, np.ndarray):
            self._arrays[index], self._forms[index] = item, _form_of(item)
        self._fed[index], self.inputs[index] = fed, item
        (self._converted.add if _is_converted(fed, item) else self._converted.discard)(name)
        return True


Arranger: TypeAlias = Callable[[Feeds, Mapping[str, Any], Mapping[int, Target]], Arrangement]


def _is_converted(fed: object, item: object) -> bool:
    """Whether the run takes a copy or checks elements, which the next one must do again."""
    if isinstance(item, np.ndarray) and item.dtype.hasobject:
        return True
    return item is not (fed.item if isinstance(fed, OrtValue) else fed)


def _is_plain(tensor: Tensor) -> bool:
    return isinstance(tensor, DeviceTensor) or bool(tensor.flags.carray)


def _coincide(item: Any, target: Tensor) -> bool:
    if not isinstance(item, TENSORS):
        return False
    return (item.shape, item.dtype) == (target.shape, target.dtype) and is_same(item, target)
