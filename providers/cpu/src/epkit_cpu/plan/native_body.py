"""A bound body that is all native, which a loop may run without coming back to Python."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from epkit_api import Program, RunContext
from epkit_api.toolkit.support import record
from epkit_cpu.plan.memory import Arena, Arenas
from epkit_cpu.plan.native_stretch import LoopRunner


@record
class NativeBody:
    once: Program
    repeat: LoopRunner
    """Takes the C struct Loop, and the objects."""
    start: Callable[[Sequence[Any]], tuple[Arena, list[Any]]]
    """From the inputs, gives an arena that must be given back, and all the objects of a run."""
    outputs: Sequence[int]
    arenas: Arenas

    def __call__(self, inputs: Sequence[Any], context: RunContext) -> Sequence[Any]:
        return self.once(inputs, context)

    @contextlib.contextmanager
    def objects_for(self, inputs: Sequence[Any]) -> Iterator[tuple[list[Any], list[Any]]]:
        """The objects of a run, and those among them that will hold its results."""
        arena, objects = self.start(inputs)
        try:
            yield objects, [objects[place] for place in self.outputs]
        finally:
            self.arenas.give_back(arena)
