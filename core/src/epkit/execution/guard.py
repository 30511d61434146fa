"""Holding a provider's program to the contract, so that its faults carry its name."""

from collections.abc import Sequence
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
from epkit_api.toolkit.ownership import owned


def guarded(
    provider: str, partition: Graph, program: Program, memory: MemoryInfo = HOST
) -> Program:
    outputs = partition.outputs

    def run(inputs: Sequence[Any], context: RunContext) -> list[Any]:
        try:
            results = program(inputs, context)
        except EpkitError:
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise ProviderError(
                f"{provider} failed while running {_span(partition)}: {cause}"
            ) from error
        if not isinstance(results, list | tuple) or len(results) != len(outputs):
            got = f"{len(results)}" if isinstance(results, list | tuple) else type(results).__name__
            raise ProviderError(
                f"{provider} must return a list of {len(outputs)} outputs, not {got}"
            )
        pairs = zip(outputs, results, strict=True)
        checked = [_checked(provider, memory, value, result) for value, result in pairs]
        return owned(checked, inputs, context.outputs)

    return run


def _checked(provider: str, memory: MemoryInfo, value: Value, result: Any) -> Any:
    if isinstance(result, DeviceTensor) and (result.memory != memory or memory == HOST):
        raise ProviderError(f"{provider} returned {value} in {result.memory}, not its device's")
    if not isinstance(value.type, TensorType):
        return result
    if isinstance(result, np.generic):
        result = np.asarray(result)
    if not isinstance(result, np.ndarray | DeviceTensor):
        raise ProviderError(f"{provider} returned a {type(result).__name__} for {value}")
    shape = result.shape if value.shape is None else value.shape
    fits = len(shape) == result.ndim and all(
        dim == size or not isinstance(dim, int)
        for dim, size in zip(shape, result.shape, strict=True)
    )
    if not fits or (value.dtype is not None and result.dtype != value.dtype):
        raise ProviderError(f"{provider} returned {result.dtype}{list(result.shape)} for {value}")
    return result


def _span(partition: Graph) -> str:
    first, last = partition.nodes[0], partition.nodes[-1]
    return str(first) if first is last else f"{first} to {last}"
