"""A lowered stage, ready to be bound to sizes and run."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from epkit_api import OutOfMemory, Program, RunContext
from epkit_api.dims import Dim, DimTable, Expr, Facts, Shape, Sizes
from epkit_api.toolkit.columns import picked
from epkit_api.toolkit.memory_plan import Lifetime, MemoryPlan
from epkit_api.toolkit.ownership import owned
from epkit_api.toolkit.shape_tensors import ShapeTensors
from epkit_api.toolkit.support import cached_property, out_of_memory, storable
from epkit_api.toolkit.views import Buffer
from epkit_cpu.plan.machine import Machine
from epkit_cpu.plan.memory import Arena, aligned_empty
from epkit_cpu.plan.native_body import NativeBody
from epkit_cpu.plan.native_stretch import ARENA, NativeStretch
from epkit_cpu.plan.plain_stretch import HostStretch, PlainStretch
from epkit_cpu.plan.rooms import Rooms
from epkit_cpu.plan.small_runs import Needs, route_of
from epkit_cpu.plan.steps import THREADS, HostStep, NativeStep, PlainStep, Stage, Step
from epkit_cpu.plan.weights import load_constants

_MAX_BYTES = 2**48

_Group = list[NativeStep] | PlainStep | HostStep


@storable
class StagePlan:
    """A run holds a list of objects: the arena, the inputs, the new arrays, and then the rest.

    With `hands_over`, the results go to a caller that may keep and change them.
    """

    def __init__(self, stage: Stage, facts: Facts, machine: Machine, *, hands_over: bool) -> None:
        self._machine = machine
        dims = DimTable()
        lifetimes = _lifetimes(stage.steps)
        self._constants = [b for b in (*lifetimes, *stage.outputs) if b.home == "constant"]
        load_constants(self._constants, machine)
        in_arena = [buffer for buffer in lifetimes if buffer.home == "arena"]
        estimate = functools.partial(_estimate, facts, machine.threads)
        self._memory = MemoryPlan([lifetimes[b] for b in in_arena], estimate, dims)
        (self._threads,) = THREADS.symbols
        early = [
            *stage.inputs,
            *(v.buffer for v in stage.allocated),
            *(b for _, b in stage.from_shapes),
        ]
        others = [*stage.outputs, *(buffer for buffer in lifetimes if buffer.home == "object")]
        objects = list(dict.fromkeys([*early, *others]))
        places = {buffer: index for index, buffer in enumerate(objects, ARENA + 1)}
        self._rest = objects[len(early) :]
        self._shape_tensors = ShapeTensors([value for value, _ in stage.from_shapes])
        shapes: dict[Shape, int] = {}  # a decoder's caches all have the same
        self._shape_of = [shapes.setdefault(view.shape, len(shapes)) for view in stage.allocated]
        self._shapes = [dims.indices(shape) for shape in shapes]
        self._outputs = [places[buffer] for buffer in stage.outputs]
        indices = {buffer: index for index, buffer in enumerate(stage.outputs)}
        written = [indices[view.buffer] for view in stage.allocated if view.buffer in indices]
        dtypes = [view.dtype for view in stage.allocated]
        self.rooms = Rooms(written, dtypes[: len(written)], stage.inputs_under)
        self._scratch_dtypes = dtypes[len(written) :]
        self.inputs_under = stage.inputs_under
        fresh = {view.buffer for view in stage.allocated}
        fresh.update(step.result for step in stage.steps if isinstance(step, HostStep))
        self._must_own = hands_over and not (
            fresh.issuperset(stage.outputs) and len(indices) == len(stage.outputs)
        )
        groups = _groups(stage.steps)
        self._spent = _spent(groups, set(objects[len(early) :]) - set(stage.outputs), places)
        places.update(zip(in_arena, self._memory.places, strict=True))
        self._stretches = [
            PlainStretch(group, places, dims, facts)
            if isinstance(group, PlainStep)
            else HostStretch(group, places, dims)
            if isinstance(group, HostStep)
            else NativeStretch(group, places, dims, machine)
            for group in groups
        ]
        inputs = range(ARENA + 1, ARENA + 1 + len(stage.inputs))
        rooms = range(inputs.stop, inputs.stop + len(stage.allocated))
        self._route = route_of(self._stretches, inputs, rooms, self._outputs)
        self._only_stretch = None
        if not hands_over and len(groups) == 1 and isinstance(self._stretches[0], NativeStretch):
            self._only_stretch = self._stretches[0]
        native = [step for step in stage.steps if isinstance(step, NativeStep)]
        self._operations = dims.indices([step.operations for step in native])
        self._evaluate = dims.compile()
        self.weight_bytes = sum(b.array.nbytes for b in lifetimes if b.array is not None)

    def __getstate__(self) -> dict[str, Any]:
        return {name: item for name, item in vars(self).copy().items() if name != "_rest_arrays"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._machine.restored.extend(self._constants)

    def __call__(self, sizes: Sizes) -> Program:
        return self.bind(sizes)

    @cached_property
    def _rest_arrays(self) -> list[Any]:
        """Another thread that restores plans may have taken this one's constants to read."""
        load_constants(self._constants, self._machine)
        return [buffer.array for buffer in self._rest]

    def cost(self, sizes: Sizes) -> tuple[int, int]:
        """The arena's bytes, and the operations of the products."""
        values = self._evaluate({**sizes, self._threads: 1})  # slices must not follow the threads
        return self._memory.offsets(values)[-1], sum(values[i] for i in self._operations)

    def bind(self, sizes: Sizes, *, is_lent_room: bool = False) -> Program:
        """If it is lent room, it takes an array for each of `rooms` after its inputs."""
        constants = self._rest_arrays
        values = self._evaluate({**sizes, self._threads: self._machine.threads})
        offsets = self._memory.centred_offsets(values)
        arena_size = offsets[-1]
        if arena_size > _MAX_BYTES or max(map(abs, values), default=0) >= 2**62:
            raise OutOfMemory("the tensors of this run are too large for any machine's memory")
        numbers, starts = np.array(values, np.int64), np.array(offsets, np.int64)
        runners = [stretch.bind(numbers, starts) for stretch in self._stretches]
        stretches = list(zip(runners, self._spent, strict=True))
        shapes = picked([tuple(picked(values, shape)) for shape in self._shapes], self._shape_of)
        take_rooms, count = self.rooms.take, len(self.rooms.outputs)
        scratch = list(zip(shapes[count:], self._scratch_dtypes, strict=True))
        del shapes[count:]
        rest = self._shape_tensors.bind(sizes) + constants
        arenas, user = self._machine.arenas, id(self)
        outputs, has_one = self._outputs, len(self._outputs) == 1
        must_own = self._must_own and not is_lent_room

        def start(inputs: Sequence[Any], bound: Sequence[Any] = ()) -> tuple[Arena, list[Any]]:
            try:
                rooms = () if is_lent_room else take_rooms(shapes, inputs, bound)
                if scratch:
                    rooms = [*rooms, *itertools.starmap(aligned_empty, scratch)]
                arena = arenas.take(arena_size, user)
            except (MemoryError, ValueError) as error:
                raise out_of_memory(error) from None
            return arena, [arena.array, *inputs, *rooms, *rest]

        def run(inputs: Sequence[Any], context: RunContext) -> list[Any]:
            arena, objects = start(inputs, context.outputs)
            try:
                for stretch, spent in stretches:
                    stretch(objects, context)
                    for place in spent:
                        objects[place] = None
            except MemoryError as error:
                raise out_of_memory(error) from None
            finally:
                arenas.give_back(arena)
            results = [objects[outputs[0]]] if has_one else picked(objects, outputs)
            return owned(results, inputs, context.outputs) if must_own else results

        repeat = self._only_stretch and self._only_stretch.bind_loop(numbers, starts)
        program: Program = run
        if (
            self._route
            and not is_lent_room
            and self._route.may_serve(arena_size, numbers, self._machine)
        ):
            rooms = zip(shapes, self.rooms.dtypes, strict=True)
            needs = Needs(
                numbers, starts, [((arena_size,), np.dtype(np.uint8)), *rooms, *scratch], rest
            )
            program = self._route.program(needs, run, self._machine)
        return NativeBody(program, repeat, start, outputs, arenas) if repeat else program


def _estimate(facts: Facts, threads: int, size: Dim) -> int:
    if isinstance(size, Expr) and THREADS.symbols <= size.symbols:
        return facts.estimate(size) // facts.estimate(THREADS) * threads
    return facts.estimate(size)


def _lifetimes(steps: Sequence[Step]) -> dict[Buffer, Lifetime]:
    lifetimes: dict[Buffer, Lifetime] = {}
    for index, step in enumerate(steps):
        for buffer in step.buffers:
            first = lifetimes[buffer].first if buffer in lifetimes else index
            lifetimes[buffer] = Lifetime(buffer.size, first, index)
    return lifetimes


def _groups(steps: Sequence[Step]) -> list[_Group]:
    groups: list[_Group] = []
    for _, run in itertools.groupby(steps, type):
        alike = list(run)
        native = [step for step in alike if isinstance(step, NativeStep)]
        groups += (
            [native] if native else [step for step in alike if not isinstance(step, NativeStep)]
        )
    return groups


def _spent(
    groups: Sequence[_Group], passing: set[Buffer], places: dict[Buffer, int]
) -> list[list[int]]:
    """For each group, the objects that nothing needs after it."""
    last_use = {
        buffer: index
        for index, group in enumerate(groups)
        for step in (group if isinstance(group, list) else [group])
        for buffer in step.buffers
        if buffer in passing
    }
    spent: list[list[int]] = [[] for _ in groups]
    for buffer, index in last_use.items():
        spent[index].append(places[buffer])
    return spent
