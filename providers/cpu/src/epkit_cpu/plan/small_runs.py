"""Runs so small that getting ready for the kernels would take longer than they do.

A frame is all that such a run needs, made once: an arena, arrays for the results, and the call
into C. A run points it at the inputs, makes the call, and copies the results out.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from epkit_api import Array, Program, RunContext
from epkit_api.graph import DType
from epkit_api.toolkit.support import storable
from epkit_cpu.native.library import ffi
from epkit_cpu.plan.machine import Machine
from epkit_cpu.plan.memory import aligned_empty
from epkit_cpu.plan.native_stretch import ARENA, NativeStretch
from epkit_cpu.plan.plain_stretch import HostStretch

_LARGEST_FRAME, _MORE_FOR_EACH_THREAD = 2**17, 2**12
"""In bytes. Each set of shapes that comes twice keeps one, with scratch memory for all threads."""

_from_buffer, _BYTES = ffi.from_buffer, ffi.typeof("char[]")


class Needs(NamedTuple):
    """What a plan is bound to."""

    numbers: Array
    offsets: Array
    arrays: Sequence[tuple[tuple[int, ...], DType]]
    """The arena, and those that kernels write their results to."""
    rest: Sequence[Any]
    """The objects that follow those."""


class _Frame(NamedTuple):
    call: Any
    bases: Any
    passed: list[tuple[int, int]]
    """A base, and the input that it points at."""
    converted: list[tuple[int, int, Callable[[Any], Any]]]
    results: list[Callable[[], Any]]
    kept: list[Any]
    """First the context whose flag the call polls, and then what the call points at."""


@storable
class Route(NamedTuple):
    """A plan in which Python only converts inputs before the kernels, and results after them."""

    entries: Sequence[HostStretch]
    kernels: NativeStretch
    exits: Sequence[HostStretch]
    inputs: range
    """Places among a run's objects, as are the outputs."""
    outputs: Sequence[int]

    def may_serve(self, arena_size: int, numbers: Array, machine: Machine) -> bool:
        return _fits(arena_size, machine) and not self.kernels.has_long_step(numbers)

    def _frame(self, needs: Needs) -> _Frame:
        numbers, offsets, arrays, rest = needs
        arena, *rooms = itertools.starmap(aligned_empty, arrays)
        objects: list[Any] = [arena, *[None] * len(self.inputs), *rooms, *rest]
        call, bases, table = self.kernels.ready_call(numbers, offsets)
        entries = {entry.result: entry for entry in self.entries}
        passed, converted = [], []
        for base, place in enumerate(self.kernels.bases, 1):
            if entry := entries.get(place):
                converted.append((base, self.inputs.index(entry.source), entry.convert))
            elif place in self.inputs:
                passed.append((base, self.inputs.index(place)))
            else:
                bases[base] = _from_buffer(_BYTES, objects[place])
        made = {
            one.result: functools.partial(one.convert, one.reader(numbers, offsets)(objects))
            for one in self.exits
        }
        results = [made.get(place) or objects[place].copy for place in self.outputs]
        return _Frame(call, bases, passed, converted, results, [None, objects, table])

    def program(self, needs: Needs, general: Program, machine: Machine) -> Program:
        frames: list[_Frame] = []
        is_worthwhile = has_run = False
        enter, fault, large_arenas = self.kernels.enter, self.kernels.fault, machine.arenas.large

        def run(inputs: Sequence[Any], context: RunContext) -> Sequence[Any]:
            nonlocal is_worthwhile, has_run
            if not is_worthwhile or context.profiler or context.outputs:
                if not has_run and not context.outputs:
                    is_worthwhile, has_run = _fits(_bytes_of(needs), machine), True
                return general(inputs, context)
            if large_arenas:
                machine.arenas.drop_disused(0, id(self))
            try:
                frame = frames.pop()
            except IndexError:
                frame = self._frame(needs)
            call, bases, passed, converted, results, kept = frame
            if kept[0] is not context:
                kept[0], call.cancel = context, context.cancel.address
            for base, index in passed:
                bases[base] = _from_buffer(_BYTES, inputs[index])
            alive = []
            for base, index, convert in converted:
                bases[base] = buffer = _from_buffer(_BYTES, convert(inputs[index]))
                alive.append(buffer)
            while not enter(call):
                if call.progress.status:
                    context.cancel.raise_if_set()
                    raise fault(call.progress, inputs)
            outputs = []
            for result in results:
                outputs.append(result())
            frames.append(frame)  # not after a failure, which leaves its call half done
            return outputs

        return run


def _fits(size: int, machine: Machine) -> bool:
    return size <= _LARGEST_FRAME + _MORE_FOR_EACH_THREAD * machine.threads


def _bytes_of(needs: Needs) -> int:
    return sum(math.prod(shape) * dtype.itemsize for shape, dtype in needs.arrays)


def route_of(
    stretches: Sequence[Any], inputs: range, rooms: range, outputs: Sequence[int]
) -> Route | None:
    others = [at for at, stretch in enumerate(stretches) if not isinstance(stretch, HostStretch)]
    if len(others) != 1 or not isinstance(kernels := stretches[others[0]], NativeStretch):
        return None
    entries, exits = stretches[: others[0]], stretches[others[0] + 1 :]
    fits = (
        all(one.source in inputs and one.result in kernels.bases for one in entries)
        and all(one.source == ARENA or one.source in rooms for one in exits)
        and {*rooms, *(one.result for one in exits)}.issuperset(outputs)
    )
    return Route(entries, kernels, exits, inputs, outputs) if fits else None
