"""A step that Python runs, between the native ones."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from epkit_api import Array, ProviderError, RunContext, TensorType, Value
from epkit_api.dims import DimTable, Facts
from epkit_api.toolkit.staging import is_sized
from epkit_api.toolkit.support import storable
from epkit_api.toolkit.views import Buffer, View
from epkit_cpu.plan.conversions import CONVERSIONS
from epkit_cpu.plan.native_stretch import ARENA, Runner
from epkit_cpu.plan.steps import HostStep, Operand, PlainStep, buffer_of

Reader = Callable[[list[Any]], Any]


@storable
class PlainStretch:
    def __init__(
        self, step: PlainStep, places: Mapping[Buffer, int], dims: DimTable, facts: Facts
    ) -> None:
        self._step = step
        self._reads = [_Read(operand, places, dims) for operand in step.reads]
        self._writes = [
            (
                index,
                places[buffer],
                value,
                dims.indices(value.shape or ()) if is_sized(value, facts) else None,
            )
            for index, (value, buffer) in enumerate(
                zip(step.node.outputs, step.writes, strict=True)
            )
            if value is not None and buffer is not None
        ]
        # An array that goes into a sequence outlives its place in the arena.
        self._keeps_inputs = any(not isinstance(v.type, TensorType) for v in step.node.writes)

    def bind(self, numbers: Array, offsets: Array) -> Runner:
        values, step = numbers.tolist(), self._step
        readers = [read.bind(values, offsets, copy=self._keeps_inputs) for read in self._reads]
        writes = [
            (index, place, value, None if shape is None else tuple([values[i] for i in shape]))
            for index, place, value, shape in self._writes
        ]

        def run(objects: list[Any], context: RunContext) -> None:
            context.cancel.raise_if_set()
            start = time.perf_counter_ns() if context.profiler else 0
            results = step.function([read(objects) for read in readers], context)
            for index, place, value, shape in writes:
                objects[place] = self._settled(results[index], value, shape, objects[ARENA])
            if context.profiler:
                nodes = list(step.node.sources)
                context.profiler.add(
                    f"numpy {step.node.op_type}",
                    "step",
                    start,
                    time.perf_counter_ns(),
                    nodes=nodes,
                    reason=step.reason,
                )

        return run

    def _settled(
        self, result: Any, value: Value, shape: tuple[int, ...] | None, arena: Array
    ) -> Any:
        """The result as kernels expect it: as inferred, contiguous, and not inside the arena."""
        if shape is not None and isinstance(value.type, TensorType):
            if (
                type(result) is not np.ndarray
                or result.shape != shape
                or result.dtype != value.dtype
            ):
                got = f"{np.asarray(result).dtype}{list(np.shape(result))}"
                wanted = f"{value.dtype}{list(shape)}"
                raise ProviderError(f"{self._step.node} gave {got}, but its rule says {wanted}")
        elif type(result) is not np.ndarray:
            return result
        flags = result.flags
        if (
            flags.c_contiguous
            and flags.aligned
            and (flags.owndata or not np.may_share_memory(result, arena))
        ):
            return result
        return result.copy()


@storable
class HostStretch:
    def __init__(self, step: HostStep, places: Mapping[Buffer, int], dims: DimTable) -> None:
        self._step, self._read = step, _Read(step.source, places, dims)
        self.convert = CONVERSIONS[step.conversion](*step.arguments)
        source = buffer_of(step.source)
        self.source = ARENA if source.home == "arena" else places[source]
        self.result = places[step.result]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "convert": None, "_step": replace(self._step, nodes=())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        step = state["_step"]
        vars(self).update(state, convert=CONVERSIONS[step.conversion](*step.arguments))

    def reader(self, numbers: Array, offsets: Array) -> Reader:
        return self._read.bind(numbers.tolist(), offsets, copy=False)

    def bind(self, numbers: Array, offsets: Array) -> Runner:
        read, convert, place = self.reader(numbers, offsets), self.convert, self.result
        name, nodes = f"python {self._step.conversion}", self._step.nodes

        def run(objects: list[Any], context: RunContext) -> None:
            start = time.perf_counter_ns() if context.profiler else 0
            objects[place] = convert(read(objects))
            if context.profiler:
                sources = [source for node in nodes for source in node.sources]
                context.profiler.add(name, "step", start, time.perf_counter_ns(), nodes=sources)

        return run


@storable
class _Read:
    """How one input gets to Python."""

    def __init__(
        self, operand: Operand | None, places: Mapping[Buffer, int], dims: DimTable
    ) -> None:
        self._operand = operand
        buffer = operand.buffer if isinstance(operand, View) else operand
        self._place = 0 if buffer is None else places.get(buffer, 0)
        if isinstance(operand, View):
            self._dims = dims.indices((operand.offset, *operand.shape, *operand.strides))

    def bind(self, values: Sequence[int], offsets: Array, *, copy: bool) -> Reader:
        view, place = self._operand, self._place
        constant = None if view is None else buffer_of(view).array
        if not isinstance(view, View):
            is_fixed = view is None or constant is not None
            return (lambda objects: constant) if is_fixed else (lambda objects: objects[place])
        dtype, (offset, *rest) = view.dtype, [values[index] for index in self._dims]
        shape, strides = rest[: view.rank], [step * dtype.itemsize for step in rest[view.rank :]]
        offset *= dtype.itemsize
        if 0 in shape:
            return lambda objects: np.empty(shape, dtype)
        if constant is not None:
            fixed: Array = np.ndarray(shape, dtype, constant, offset, strides)
            return lambda objects: fixed
        if view.buffer.home == "arena":
            place, offset = ARENA, offset + int(offsets[place])
        if copy:
            return lambda objects: np.ndarray(shape, dtype, objects[place], offset, strides).copy()
        return lambda objects: np.ndarray(shape, dtype, objects[place], offset, strides)
