"""Running a large batch a few items at a time.

Activations then stay in the cache from one step to the next, and the arena stops growing with the
batch. A slice is kept large enough to be worth reading the weights for. Its length must not follow
the number of threads: kernels choose their method by size, so rounding would follow that too.
"""

from collections.abc import Sequence
from math import ceil
from typing import Any

import numpy as np

from epkit_api import Graph, InvalidArgument, Program, RunContext
from epkit_api.dims import Facts, Sizes, Symbol, evaluate, symbols_of
from epkit_api.toolkit.shape_tensors import ShapeTensors
from epkit_api.toolkit.support import out_of_memory, storable
from epkit_cpu.plan.program import StagePlan
from epkit_cpu.plan.rooms import Rooms

_LEAST_ARENA = 16 << 20
_OPERATIONS_PER_BYTE = 256
"""Of weights. With that many, products hide the time that it takes to read them again."""


@storable
class SlicedPlan:
    """For a graph in which no item of `batch` affects another."""

    def __init__(self, plan: StagePlan, graph: Graph, facts: Facts, batch: Symbol) -> None:
        self._plan, self._facts, self._batch = plan, facts, batch
        inputs = list(enumerate(graph.inputs))
        self._cut = [i for i, value in inputs if batch in symbols_of(value.shape or ())]
        self._counted = [i for i, value in inputs if batch in symbols_of(value.contents or ())]
        self._shape_tensors = ShapeTensors([graph.inputs[i] for i in self._counted])
        self._shapes = [value.shape or () for value in graph.outputs]
        under = dict(zip(plan.rooms.outputs, plan.inputs_under, strict=True))
        everyone = range(len(graph.outputs))
        dtypes = [np.dtype(value.dtype) for value in graph.outputs]
        self._rooms = Rooms(everyone, dtypes, list(map(under.get, everyone)))

    def __call__(self, sizes: Sizes) -> Program:
        items = sizes[self._batch]
        length = self._slice_length(sizes) if items > 1 else items
        if length >= items:
            return self._plan.bind(sizes)
        by_length = {n: {**sizes, self._batch: n} for n in (length, items % length or length)}
        if not all(map(self._suits_plan, by_length.values())):
            return self._plan.bind(sizes)
        parts = {n: self._part(its_sizes) for n, its_sizes in by_length.items()}
        shapes = [tuple(evaluate(d, sizes) for d in shape) for shape in self._shapes]

        def run(inputs: Sequence[Any], context: RunContext) -> list[Any]:
            try:
                outputs = self._rooms.take(shapes, inputs, context.outputs)
            except (MemoryError, ValueError) as error:
                raise out_of_memory(error) from None
            for start in range(0, items, length):
                end, fed = min(start + length, items), list(inputs)
                for index in self._cut:
                    fed[index] = _rows(fed[index], start, end, items)
                rooms = [_rows(output, start, end, items) for output in outputs]
                fed += [rooms[index] for index in self._plan.rooms.outputs]
                for room, result in zip(rooms, parts[end - start](fed, context), strict=True):
                    if result is not room:
                        room[...] = result
            return outputs

        return run

    def _slice_length(self, sizes: Sizes) -> int:
        one, two = (self._plan.cost({**sizes, self._batch: count}) for count in (1, 2))
        items, arena, operations = sizes[self._batch], two[0] - one[0], two[1] - one[1]
        if arena <= 0:
            return items
        least = ceil(_LEAST_ARENA / arena)
        if operations > 0:
            least = max(least, ceil(_OPERATIONS_PER_BYTE * self._plan.weight_bytes / operations))
        return ceil(items / max(1, items // least))

    def _suits_plan(self, sizes: Sizes) -> bool:
        try:
            return self._facts.check(sizes)
        except InvalidArgument:  # a constant has one entry for each item
            return False

    def _part(self, sizes: Sizes) -> Program:
        program = self._plan.bind(sizes, is_lent_room=True)
        counts = dict(zip(self._counted, self._shape_tensors.bind(sizes), strict=True))
        return lambda inputs, context: program(
            [counts.get(index, item) for index, item in enumerate(inputs)], context
        )


def _rows(array: Any, start: int, end: int, items: int) -> Any:
    each = len(array) // items
    return array[start * each : end * each]
