"""Elementwise operators, gathered into one pass over memory."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from epkit_api import Node, Value
from epkit_api.dims import Shape
from epkit_api.graph import DType
from epkit_api.records import record
from epkit_api.toolkit.views import Order, View, merged_axes
from epkit_cpu.lowering.builder import FLOAT, Builder, Pending
from epkit_cpu.lowering.copies import dense
from epkit_cpu.lowering.epilogue import Unary
from epkit_cpu.plan.encoding import encode_array

BOOL: DType = np.dtype(np.bool_)
READABLE: frozenset[DType] = frozenset(
    map(np.dtype, "float32 float16 bool uint8 int8 int32 int64".split())
)

# As in the kernel's header. The last two are the most that one node may add.
_RANK, _INPUTS, _INSTRUCTIONS = 5, 8, 16
_NODE_INPUTS, _NODE_INSTRUCTIONS = 3, 5


class Apply(NamedTuple):
    """One of the kernel's Opcodes, by the end of its name, or a function of one argument."""

    function: str | Unary
    operands: tuple["Term", ...]


Term: TypeAlias = Apply | View


def apply(function: str | Unary, *operands: Term | float) -> Apply:
    terms = [o if isinstance(o, Apply | View) else View.of(np.array(o, FLOAT)) for o in operands]
    return Apply(function, tuple(terms))


@record
class Chain(Pending):
    nodes: tuple[Node, ...]
    shape: Shape
    dtype: DType
    term: Term

    def emit(self, builder: Builder) -> View:
        leaves, applied = parts_of([self.term])
        views = [leaf.broadcast_to(self.shape) for leaf in leaves]
        order = self._order(builder, leaves)
        output = builder.new(self.shape, self.dtype, order)
        shape = output.transposed(order).shape
        axes = merged_axes(shape, [view.transposed(order).strides for view in views], _RANK)
        if len(axes) > _RANK:
            views = [dense(builder, view, order) for view in views]
            axes = merged_axes(shape, [view.transposed(order).strides for view in views], _RANK)
        builder.emit(
            "chain",
            output=output,
            output_type=element_type(builder, self.dtype),
            instructions=_program(builder, leaves, applied),
            instruction_count=len(applied),
            input_count=len(views),
            shape=[axis.size for axis in axes],
            inputs=[
                {
                    "data": view,
                    "type": element_type(builder, view.dtype),
                    "strides": [axis.strides[i] for axis in axes],
                }
                for i, view in enumerate(views)
            ],
        )
        return output

    def _order(self, builder: Builder, leaves: Sequence[View]) -> Order:
        """That of the largest operand, so that most reading is in place."""
        estimate = builder.facts.estimate
        largest = max(leaves, key=lambda leaf: (estimate(leaf.size), leaf.buffer.home == "arena"))
        return builder.order(largest.broadcast_to(self.shape))


def computed(builder: Builder, shape: Shape, term: Term) -> View:
    """A chain that is emitted at once, as a part of the node being lowered."""
    return Chain(tuple(builder.nodes), shape, FLOAT, term).emit(builder)


class Operands:
    """A node's inputs as terms, with the pending chains among them taken in while there is room."""

    def __init__(self, builder: Builder, node: Node, values: Sequence[Value]) -> None:
        self._builder, self._node = builder, node
        self._shape = builder.shape(node.output)
        self._nodes: tuple[Node, ...] = ()
        self.terms: list[Term] = []
        for index, value in enumerate(values):
            chain = builder.pending(value, Chain)
            if chain and self._has_room_for(chain, later=len(values) - index - 1):
                self.terms.append(chain.term)
                self._nodes += chain.nodes
            else:
                self.terms.append(builder.view(value))

    def finish(self, term: Term) -> None:
        """Make `term` the node's result."""
        output = self._node.output
        chain = Chain((*self._nodes, self._node), self._shape, self._builder.dtype(output), term)
        self._builder.set(output, chain)

    def _has_room_for(self, chain: Chain, later: int) -> bool:
        # Any other type is rounded when it is stored, and a smaller chain would be computed again.
        if chain.dtype not in (FLOAT, BOOL) or chain.shape != self._shape:
            return False
        leaves, applied = parts_of([*self.terms, chain.term])
        return (
            len(leaves) + max(later, _NODE_INPUTS) <= _INPUTS
            and len(applied) + _NODE_INSTRUCTIONS <= _INSTRUCTIONS
        )


def parts_of(terms: Sequence[Term]) -> tuple[list[View], list[Apply]]:
    """The distinct leaves, and the applications in an order in which they can run."""
    leaves: dict[View, None] = {}
    applied: dict[int, Apply] = {}
    _collect(terms, leaves, applied)
    return list(leaves), list(applied.values())


def _collect(terms: Sequence[Term], leaves: dict[View, None], applied: dict[int, Apply]) -> None:
    for term in terms:
        if isinstance(term, View):
            leaves[term] = None
        elif id(term) not in applied:
            _collect(term.operands, leaves, applied)
            applied[id(term)] = term


def element_type(builder: Builder, dtype: DType) -> int:
    return builder.library.constant(f"TYPE_{dtype.name.upper()}")


def _program(builder: Builder, leaves: list[View], applied: list[Apply]) -> View | None:
    registers = {id(term): index for index, term in enumerate(applied, len(leaves))}
    instructions = [
        {
            "opcode": builder.library.constant(
                f"OP_{'UNARY' if isinstance(function, Unary) else function}"
            ),
            "operands": [
                leaves.index(o) if isinstance(o, View) else registers[id(o)] for o in operands
            ],
            "unary": function.encoded(builder.library) if isinstance(function, Unary) else None,
        }
        for function, operands in applied
    ]
    return (
        View.of(np.array(encode_array("Instruction", instructions).numbers, np.int64))
        if applied
        else None
    )
