"""Elementwise chains. Each becomes one generated kernel."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from epkit_api import Node, Value
from epkit_api.dims import Dim, Shape, exact_quotient
from epkit_api.graph import DType
from epkit_api.toolkit.views import Axis, Order, View, merged_axes
from epkit_cuda.lowering.builder import Builder
from epkit_cuda.lowering.elements import C_TYPES, float_bits
from epkit_cuda.lowering.grids import thread_for_each
from epkit_cuda.lowering.source import Code, Typed, instance

_LANES = 4
_MOST_NODES = 16
_MOST_LOADS = 6


@dataclass(frozen=True, eq=False)
class Apply:
    """A C function of widened operands. Its result is rounded to `dtype`, as a node's would be."""

    function: str
    dtype: DType
    operands: Sequence[Term]


Term: TypeAlias = Apply | View | float


@dataclass(frozen=True)
class Chain:
    nodes: tuple[Node, ...]
    shape: Shape
    term: Apply

    def emit(self, builder: Builder, order: Order | None = None) -> View:
        if order is None:
            largest = max(_loads(self.term), key=lambda view: builder.facts.estimate(view.size))
            order = builder.order(largest.broadcast_to(self.shape))
        output = builder.new(self.shape, self.term.dtype, order)
        outer, builder.nodes = builder.nodes, self.nodes
        compute(builder, self.term, output)
        builder.nodes = outer
        return output


class Operands:
    """A node's inputs as terms. The chains that wait for it become part of its own."""

    def __init__(self, builder: Builder, node: Node, values: Sequence[Value]) -> None:
        self._builder, self._node, self._shape = builder, node, builder.shape(node.output)
        self._nodes: list[Node] = []
        self.terms = [self._term(value) for value in values]

    def finish(self, function: str, *operands: Term) -> None:
        builder, node = self._builder, self._node
        term = Apply(function, builder.dtype(node.output), operands)
        builder.set(node.output, Chain((*self._nodes, node), self._shape, term))

    def _term(self, value: Value) -> Term:
        chain = self._builder.pending(value)
        if (
            isinstance(chain, Chain)
            and chain.shape == self._shape  # or it would be computed many times over
            and len(self._nodes) + len(chain.nodes) < _MOST_NODES
            and len(set(_loads(chain.term))) < _MOST_LOADS
        ):
            self._nodes += chain.nodes
            return chain.term
        return self._builder.view(value)


def compute(builder: Builder, term: Term, output: View, when: Dim = 1) -> None:
    """Fill the output with the term, whose views broadcast to it."""
    loads, order = list(dict.fromkeys(_loads(term))), builder.order(output)
    views = [view.broadcast_to(output.shape).transposed(order) for view in (output, *loads)]
    axes = merged_axes(views[0].shape, [view.strides for view in views], rank=1)
    lanes = _LANES if _moves_in_packs(views, axes) else 1
    packs = output.size // lanes
    builder.launch(
        "map",
        instance("map", lanes, len(axes)),
        thread_for_each(packs).only_if(when),
        packs,
        [[axis.size for axis in axes]],
        _formula(term, loads),
        *(
            Typed(instance("Strided", view.dtype, len(axes)), [view, [a.strides[i] for a in axes]])
            for i, view in enumerate(views)
        ),
    )


def _moves_in_packs(views: Sequence[View], axes: Sequence[Axis]) -> bool:
    """Whether the output's rows are whole, aligned packs, and each input's too or else repeats."""
    *outer, inner = axes
    multiples = [inner.size]
    for index, (view, stride) in enumerate(zip(views, inner.strides, strict=True)):
        if stride == 1:
            multiples += [view.offset, *(axis.strides[index] for axis in outer)]
        elif stride != 0 or index == 0:
            return False
    return all(exact_quotient(dim, _LANES) is not None for dim in multiples)


def _loads(term: Term) -> Iterator[View]:
    if isinstance(term, View):
        yield term
    elif isinstance(term, Apply):
        for operand in term.operands:
            yield from _loads(operand)


def _formula(root: Term, loads: Sequence[View]) -> Code:
    """A lambda from an element of each load to the result."""
    lines: list[str] = []

    def name_of(term: Term) -> str:
        if isinstance(term, View):
            return f"x{loads.index(term)}"
        if not isinstance(term, Apply):
            return f"__uint_as_float({float_bits(term):#x}u)"
        operands = ", ".join([f"wide({name_of(operand)})" for operand in term.operands])
        name, c_type = f"t{len(lines)}", C_TYPES[term.dtype]
        lines.append(f"const auto {name} = as<{c_type}>({term.function}({operands}));")
        return name

    result = name_of(root)
    parameters = ", ".join(f"{C_TYPES[view.dtype]} x{i}" for i, view in enumerate(loads))
    body = "".join(f"\n            {line}" for line in [*lines, f"return {result};"])
    return Code(f"[]({parameters}) {{{body}\n        }}")
