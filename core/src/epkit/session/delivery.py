"""Handing a run's results to the user, each in the memory or the tensor that was asked for."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from epkit.execution.traffic import Traffic, is_same
from epkit.memory.value import check_fit
from epkit.session.arrangement import Arrangement
from epkit.session.extents import Extents, extent_of
from epkit_api import InvalidArgument, MemoryInfo, Value
from epkit_api.contract.memory import TENSORS, Tensor, memory_of
from epkit_api.toolkit.columns import others


def deliver(
    traffic: Traffic, outputs: Sequence[Value], results: Sequence[Any], arrangement: Arrangement
) -> dict[int, Any]:
    """Fill the tensors among the targets, and return the other outputs."""
    delivered: dict[int, Any] = {}
    unfinished = others(arrangement.wanted(results), arrangement.tensors)
    if not unfinished:
        return delivered
    taken = _Taken(arrangement)
    to_fill: list[tuple[Tensor, Tensor]] = []
    for at in unfinished:
        index = arrangement.indices[at]
        result, target = results[index], arrangement.targets[index]
        if isinstance(target, TENSORS):
            _check(result, target, f"the tensor bound to '{outputs[index].name}'")
            if not is_same(result, target):
                is_at_risk = arrangement.written.meeting(extent_of(result))
                source = traffic.duplicate(result, memory_of(result)) if is_at_risk else result
                to_fill.append((source, target))
            continue
        if isinstance(result, TENSORS) and not result.dtype.hasobject:
            memory = target if isinstance(target, MemoryInfo) else memory_of(result)
            result = traffic.moved(result, memory)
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
        self._arrays: set[int] = set()
        self._results = Extents()

    def claim(self, position: int, result: Tensor) -> bool:
        """Whether the result's memory is its own."""
        given = self._arrangement
        if isinstance(result, np.ndarray):  # programs and plans copy views, as `run` needs too
            self._arrays = self._arrays or {*map(id, given.inputs), *map(id, given.tensors)}
            is_new = result.flags.owndata and id(result) not in self._arrays
            self._arrays.add(id(result))
            return bool(is_new)
        extent = extent_of(result)
        if given.read.meeting(extent) or given.written.meeting(extent):
            return False
        if self._results.meeting(extent):
            return False
        self._results.put(position, extent)
        return True


def _check(result: object, target: Tensor, what: str) -> None:
    if not isinstance(result, TENSORS):
        raise InvalidArgument(f"{what} cannot take a {type(result).__name__}")
    check_fit(result, target, what)
