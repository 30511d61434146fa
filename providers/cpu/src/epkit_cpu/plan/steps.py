"""What lowering makes of a stage."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from epkit_api import Node, RunContext, Value
from epkit_api.dims import Dim, symbol
from epkit_api.toolkit.support import record, storable
from epkit_api.toolkit.views import Buffer, View
from epkit_cpu.plan.encoding import Words

Operand: TypeAlias = View | Buffer

THREADS = symbol("threads")
"""In the size of scratch memory. A plan learns its value when it is bound."""


@record
class NativeStep:
    kernel: str
    words: Words
    nodes: Sequence[Node]
    operations: Dim = 0
    """Twice its multiply-adds, for the profiler."""
    in_integers: bool = False
    worst_case: Dim = 0
    """As many operations take as long as it can, where the data decides that."""

    @property
    def weight_bytes(self) -> int:
        constants = {view for _, view in self.words.views if view.buffer.array is not None}
        sizes = [view.size * view.dtype.itemsize for view in constants]
        return sum(size for size in sizes if isinstance(size, int))

    @property
    def buffers(self) -> list[Buffer]:
        return [view.buffer for _, view in self.words.views]


@storable
@record
class PlainStep:
    """A node that Python runs."""

    node: Node
    function: Callable[[list[Any], RunContext], Sequence[Any]]
    reads: Sequence[Operand | None]
    writes: Sequence[Buffer | None]
    reason: str
    """Why no kernel does, if none has any part in it."""

    @property
    def buffers(self) -> list[Buffer]:
        return [buffer_of(operand) for operand in (*self.reads, *self.writes) if operand]


@storable
@record
class HostStep:
    """One of the `conversions`, between the kernels' numbers and Python's strings or maps."""

    conversion: str
    arguments: tuple[int | str, ...]
    nodes: Sequence[Node]
    source: Operand
    result: Buffer

    @property
    def buffers(self) -> list[Buffer]:
        return [buffer_of(self.source), self.result]


Step: TypeAlias = NativeStep | PlainStep | HostStep


@record
class Stage:
    inputs: Sequence[Buffer]
    from_shapes: Sequence[tuple[Value, Buffer]]
    steps: Sequence[Step]
    allocated: Sequence[View]
    """What kernels write, each a new array at each run. Any that are not outputs come last."""
    outputs: Sequence[Buffer]
    inputs_under: Sequence[int | None]
    """For each output among `allocated`, the input on which it may lie."""


def buffer_of(operand: Operand) -> Buffer:
    return operand.buffer if isinstance(operand, View) else operand
