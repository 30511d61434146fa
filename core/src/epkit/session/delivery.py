"""Handing a run's results to the user, each in the memory or the tensor that was asked for."""

from collections.abc import Sequence
from itertools import repeat
from operator import is_
from typing import Any

import numpy as np

from epkit.execution.traffic import Traffic, is_same
from epkit.memory.value import check_fit
from epkit.session.arrangement import Arrangement
from epkit.session.extents import Extents, extent_of
from epkit_api import DeviceTensor, InvalidArgument, MemoryInfo, Value
from epkit_api.contract.memory import Tensor, memory_of
from epkit_api.toolkit.columns import others, picked, where


def deliver(
    traffic: Traffic, outputs: Sequence[Value], results: Sequence[Any], arrangement: Arrangement
) -> dict[int, Any]:
    """Fill the tensors among the targets, and return the other outputs."""
    indices, places = list(arrangement.targets), arrangement.places
    taken = _Taken(arrangement)
    delivered: dict[int, Any] = {}
    to_fill: list[tuple[Tensor, Tensor]] = []
    for at in _unfinished(picked(results, indices), places):
        index, target = indices[at], places[at]
        result = results[index]
        if isinstance(target, np.ndarray | DeviceTensor):
            _check(result, target, f"the tensor bound to '{outputs[index].name}'")
            if not is_same(result, target):
                is_at_risk = arrangement.written.meeting(extent_of(result))
                source = traffic.duplicate(result, memory_of(result)) if is_at_risk else result
                to_fill.append((source, target))
            continue
        if isinstance(result, np.ndarray | DeviceTensor) and not result.dtype.hasobject:
            memory = target if isinstance(target, MemoryInfo) else memory_of(result)
            (result,) = traffic.fetch([result], [memory], wait=False)
            if not taken.claim(at, result):
                result = traffic.duplicate(result, memory)
        delivered[index] = result
    if to_fill and arrangement.overwritten:
        traffic.synchronize()  # a stream may not have read that input yet
    for source, target in to_fill:
        traffic.copy(source, target)
    return delivered


class _Taken:
    """The memory that no new result may share: of the inputs, the targets and other results."""

    def __init__(self, arrangement: Arrangement) -> None:
        self._arrangement = arrangement
        self._arrays = {*map(id, arrangement.inputs), *map(id, arrangement.places)}
        self._results: Extents | None = None

    def claim(self, position: int, result: Tensor) -> bool:
        """Whether the result's memory is its own."""
        if isinstance(result, np.ndarray):  # programs and plans copy views, as `run` needs too
            is_new = result.flags.owndata and id(result) not in self._arrays
            self._arrays.add(id(result))
            return bool(is_new)
        read, written, extent = self._arrangement.read, self._arrangement.written, extent_of(result)
        self._results = self._results or Extents([None] * len(self._arrangement.places))
        if any(extents.meeting(extent) for extents in (read, written, self._results)):
            return False
        self._results.put(position, extent)
        return True


def _unfinished(results: Sequence[Any], places: Sequence[object]) -> list[int]:
    """All but those that lie in their tensors. An absent optional is None, as a target may be."""
    return sorted({*others(results, places), *where(map(is_, places, repeat(None)))})


def _check(result: object, target: Tensor, what: str) -> None:
    if not isinstance(result, np.ndarray | DeviceTensor):
        raise InvalidArgument(f"{what} cannot take a {type(result).__name__}")
    check_fit(result, target, what)
