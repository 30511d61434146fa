"""Handing a run's results to the user, each in the memory or the tensor that was asked for."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from epkit.execution.traffic import Traffic, is_same
from epkit.memory.value import check_fit
from epkit.session.extents import Extents
from epkit_api import DeviceTensor, InvalidArgument, MemoryInfo, Value
from epkit_api.contract.memory import Tensor, memory_of

Target: TypeAlias = Tensor | MemoryInfo | None
"""Where an output goes: into a tensor, into a memory, or nowhere but where it was computed."""


def offered(
    targets: Mapping[int, Target], inputs: Sequence[Any], count: int
) -> list[Tensor | None]:
    """For each output, the tensor that a program may write to while the inputs are being read."""
    bound = _tensors(targets)
    if not bound:
        return []
    fed = Extents(inputs)
    free = {i: t for i, t in bound.items() if not fed.overlaps(t)}
    return [free.get(index) for index in range(count)]


def deliver(
    traffic: Traffic,
    outputs: Sequence[Value],
    results: Sequence[Any],
    targets: Mapping[int, Target],
    inputs: Sequence[Any],
) -> dict[int, Any]:
    bound = _tensors(targets)
    written, taken = Extents(bound.values()), Extents([*inputs, *bound.values()])
    delivered: dict[int, Any] = {}
    to_fill: dict[int, Tensor] = {}
    for index, target in targets.items():
        result, what = results[index], f"the tensor bound to '{outputs[index].name}'"
        if not isinstance(result, np.ndarray | DeviceTensor):
            if index in bound:
                raise InvalidArgument(f"{what} cannot take a {type(result).__name__}")
        elif index in bound:
            check_fit(result, bound[index], what)
            if not is_same(result, bound[index]):
                is_at_risk = written.overlaps(result)
                to_fill[index] = (
                    traffic.duplicate(result, memory_of(result)) if is_at_risk else result
                )
            result = bound[index]
        elif not result.dtype.hasobject:
            memory = target if isinstance(target, MemoryInfo) else memory_of(result)
            (result,) = traffic.fetch([result], [memory], wait=False)
            if taken.overlaps(result):
                result = traffic.duplicate(result, memory)
            taken.add(result)
        delivered[index] = result
    if to_fill and any(map(Extents(inputs).overlaps, bound.values())):
        traffic.synchronize()  # a stream may not have read that input yet
    for index, result in to_fill.items():
        traffic.copy(result, bound[index])
    return delivered


def _tensors(targets: Mapping[int, Target]) -> dict[int, Tensor]:
    return {i: t for i, t in targets.items() if isinstance(t, np.ndarray | DeviceTensor)}
