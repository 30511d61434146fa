"""Holding a provider's program to the contract, so that its faults carry its name."""

from collections.abc import Mapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from epkit_api import (
    HOST,
    DeviceTensor,
    EpkitError,
    Graph,
    MemoryInfo,
    Program,
    ProviderError,
    RunContext,
    TensorType,
    Value,
)
from epkit_api.contract.memory import TENSORS
from epkit_api.dims import Dim
from epkit_api.failures import blamed
from epkit_api.toolkit.columns import column, others
from epkit_api.toolkit.ownership import owned


def guarded(
    provider: str, partition: Graph, program: Program, memory: MemoryInfo = HOST
) -> Program:
    outputs = partition.outputs
    shown: dict[Dim, tuple[int, int]] = {
        dim: (index, axis)
        for index, value in enumerate(partition.inputs)
        for axis, dim in enumerate(value.shape or ())
        if not isinstance(dim, int)
    }
    needed = {dim: shown[dim] for value in outputs for dim in value.shape or () if dim in shown}
    approved: list[object] = []
    everything = list(range(len(outputs)))

    def run(inputs: Sequence[Any], context: RunContext) -> list[Any]:
        nonlocal approved
        try:
            results = program(inputs, context)
        except EpkitError:
            raise
        except Exception as error:
            raise blamed(error, f"{provider} failed while running {_span(partition)}") from error
        if not isinstance(results, list | tuple) or len(results) != len(outputs):
            got = f"{len(results)}" if isinstance(results, list | tuple) else type(results).__name__
            raise ProviderError(
                f"{provider} must return a list of {len(outputs)} outputs, not {got}"
            )
        sizes: dict[Dim, int] = {dim: inputs[i].shape[axis] for dim, (i, axis) in needed.items()}
        checked, bound = list(results), context.outputs
        doubtful = new = others(results, bound) if bound else everything
        if bound:  # a decoder's caches come back at every step, just as they were
            seen: list[object] = [sizes, new, column(bound, "shape"), column(bound, "dtype")]
            doubtful = new if seen == approved else everything
        for at in doubtful:
            checked[at] = _checked(provider, memory, outputs[at], results[at], sizes)
        if bound:
            approved = seen
        is_on_device = all(map(isinstance, map(checked.__getitem__, new), repeat(DeviceTensor)))
        return checked if is_on_device else owned(checked, inputs, bound)

    return run


def _checked(
    provider: str, memory: MemoryInfo, value: Value, result: Any, sizes: Mapping[Dim, int]
) -> Any:
    """`sizes` holds the dynamic dimensions that the inputs show."""
    if isinstance(result, DeviceTensor) and (result.memory != memory or memory == HOST):
        raise ProviderError(f"{provider} returned {value} in {result.memory}, not its device's")
    if not isinstance(value.type, TensorType):
        return result
    if isinstance(result, np.generic):
        result = np.asarray(result)
    if not isinstance(result, TENSORS):
        raise ProviderError(f"{provider} returned a {type(result).__name__} for {value}")
    shape = result.shape if value.shape is None else value.shape
    fits = len(shape) == len(result.shape)
    for dim, size in zip(shape, result.shape, strict=False):
        fits = fits and size == (dim if isinstance(dim, int) else sizes.get(dim, size))
    if not fits or (value.dtype is not None and result.dtype != value.dtype):
        raise ProviderError(f"{provider} returned {result.dtype}{list(result.shape)} for {value}")
    return result


def _span(partition: Graph) -> str:
    first, last = partition.nodes[0], partition.nodes[-1]
    return str(first) if first is last else f"{first} to {last}"
