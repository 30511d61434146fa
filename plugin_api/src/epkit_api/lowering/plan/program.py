"""Running a bundle whose steps were added by `PlanEmitter.call`."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from epkit_api.contract.memory import DeviceTensor, Tensor
from epkit_api.contract.run import RunContext
from epkit_api.dims.plain import Plain
from epkit_api.graph import DType, dtype_from_onnx
from epkit_api.lowering.plan.binding import Bound, PlanCache, addresses_of
from epkit_api.lowering.plan.steps import Bundle
from epkit_api.toolkit.columns import misfits


class Strided(NamedTuple):
    """A view, at run time. Strides count elements, and may be 0 or negative."""

    address: int
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]


Enqueue: TypeAlias = Callable[[RunContext, str, Sequence[Strided | int], dict[str, Plain]], None]
"""Starts one step, given its name, its arguments and its details."""


class StepProgram:
    """All that a run needs beside its inputs and outputs lies in one allocation."""

    def __init__(self, bundle: Bundle, weights: Sequence[DeviceTensor], enqueue: Enqueue) -> None:
        self._weights, self._enqueue = weights, enqueue
        addresses = [weight.address for weight in weights]
        self._plans: PlanCache[Bound] = PlanCache(bundle, addresses, lambda bound: bound)

    def __call__(self, inputs: Sequence[Any], context: RunContext) -> list[Tensor]:
        bound = self._plans.bind(inputs, context.outputs)
        outputs = outputs_of(bound, context)
        scratch = DeviceTensor.of(context.empty((bound.scratch_bytes,), np.uint8))
        values = bound.values(scratch.address, 0, addresses_of(inputs, outputs))
        words = bound.lineup.words(values).tolist()
        for step, place in zip(bound.lineup.steps, bound.lineup.arguments, strict=True):
            context.cancel.raise_if_set()
            forms, details = step.details
            numbers = iter(words[place])
            arguments = [_strided(numbers, *form) if form else next(numbers) for form in forms]
            self._enqueue(context, step.name, arguments, details)
        return outputs


def outputs_of(bound: Bound, context: RunContext) -> list[Tensor]:
    """`output_of` for each. Those that the user has bound cost no Python."""
    outputs: list[Any] = list(context.outputs) or [None] * len(bound.outputs)
    for index in misfits(outputs, bound.shapes, bound.dtypes):
        outputs[index] = output_of(bound, index, context)
    return outputs


def output_of(bound: Bound, index: int, context: RunContext) -> Tensor:
    """Room for an output, or all of one that follows from the shapes."""
    shape, dtype = bound.outputs[index], bound.plan.outputs[index].dtype
    assert dtype is not None
    return context.output(index, shape, dtype) if isinstance(shape, tuple) else shape.copy()


def _strided(numbers: Iterator[int], element: int, rank: int) -> Strided:
    address, *dims = itertools.islice(numbers, 1 + 2 * rank)
    return Strided(address, dtype_from_onnx(element), tuple(dims[:rank]), tuple(dims[rank:]))
