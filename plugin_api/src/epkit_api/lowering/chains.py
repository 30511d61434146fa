"""Elementwise operators, gathered into one pass over memory."""

from collections.abc import Callable, Mapping, Sequence

from epkit_api.dims import Shape
from epkit_api.graph import DType, Node, Value
from epkit_api.lowering.builder import Pending
from epkit_api.lowering.emitter import Emitter
from epkit_api.lowering.terms import Apply, Term, dtype_of, parts_of, substituted
from epkit_api.records import record
from epkit_api.toolkit.views import Order, View

NORMS = "LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization", "Normalize"
_FEW_OPERANDS, _FEW_CHEAP = 4, 8
_CHEAP = frozenset(
    "Add And Cast Equal Less LessOrEqual Max Min Mul Neg Not Or Relu Sigmoid Sub Where".split()
)


@record
class Chain(Pending):
    nodes: tuple[Node, ...]
    shape: Shape
    term: Apply

    def emit(self, builder: Emitter) -> View:
        output = builder.new(self.shape, self.term.dtype, self._order(builder))
        builder.map(self.term, output)
        return output

    def may_wait(self, builder: Emitter, value: Value) -> bool:
        """A norm can store its input for the other consumers."""
        return super().may_wait(builder, value) or is_taken_by_norm(builder, value)

    def may_repeat(self, builder: Emitter) -> bool:
        """Whether computing it again wherever it is broadcast costs less than a step of its own."""
        functions = [part.function for part in parts_of(self.term)[1]]
        return (
            builder.maps_transpose and len(functions) <= _FEW_CHEAP and _CHEAP.issuperset(functions)
        )

    def reshaped(self, node: Node, shape: Shape) -> "Chain | None":
        """None unless its operands are scalars, or whole tensors that need no copy for that."""
        views = {
            view: view.reshaped(shape if view.shape == self.shape else ())
            for view in parts_of(self.term)[0]
            if view.shape == self.shape or view.size == 1
        }
        if not all(map(views.get, parts_of(self.term)[0])):
            return None
        return self._as(node, shape, lambda view: views[view] or view)

    def transposed(self, node: Node, axes: Sequence[int]) -> "Chain":
        def turn(view: View) -> View:
            return view.broadcast_to((1,) * (len(axes) - view.rank) + view.shape).transposed(axes)

        return self._as(node, tuple(self.shape[axis] for axis in axes), turn)

    def _as(self, node: Node, shape: Shape, change: Callable[[View], View]) -> "Chain":
        term = with_views(self.term, change)
        assert isinstance(term, Apply)
        return Chain((*self.nodes, node), shape, term)

    def _order(self, builder: Emitter) -> Order | None:
        is_last = any(builder.graph.is_output(v) for node in self.nodes[-1:] for v in node.writes)
        return (
            None if is_last and builder.maps_transpose else order_of(builder, self.term, self.shape)
        )


def order_of(builder: Emitter, term: Term, shape: Shape) -> Order:
    """That of the largest operand, so that most reading is in place."""
    views, estimate = parts_of(term)[0], builder.facts.estimate
    if not views:
        return tuple(range(len(shape)))
    largest = max(views, key=lambda view: (estimate(view.size), view.buffer.home == "arena"))
    return builder.order(largest.broadcast_to(shape))


def is_taken_by_norm(builder: Emitter, value: Value) -> bool:
    """Whether its first consumer is a norm, which would compute it on the way."""
    first = builder.graph.consumers(value)[:1] if builder.maps_before_norms else ()
    return any(node.op_type in NORMS and node.reads[0] is value for node in first)


def with_views(term: Term, change: Callable[[View], View]) -> Term:
    """What was shared stays so."""
    views, applied = parts_of(term)
    changed, results = {view: change(view) for view in views}, dict[int, Term]()

    def result_of(part: Term) -> Term:
        return changed[part] if isinstance(part, View) else results.get(id(part), part)

    for part in applied:
        results[id(part)] = part._replace(operands=tuple(map(result_of, part.operands)))
    return result_of(term)


def chained(builder: Emitter, shape: Shape, term: Term, dtype: DType | None = None) -> Chain:
    """The term as a part of the node being lowered, cast if need be."""
    return Chain(builder.nodes, shape, _cut(builder, _in_type(builder, term, dtype), shape))


def computed(builder: Emitter, shape: Shape, term: Term, dtype: DType | None = None) -> View:
    """A chain that is emitted at once."""
    return chained(builder, shape, term, dtype).emit(builder)


class Operands:
    """A node's inputs as terms. The chains that wait for it become part of its own."""

    def __init__(self, builder: Emitter, node: Node, values: Sequence[Value]) -> None:
        self._builder, self._node, self._shape = builder, node, builder.shape(node.output)
        self._taken: dict[Value, Chain] = {}
        is_few = len(values) <= _FEW_OPERANDS
        self.terms = [self._term(value) if is_few else builder.view(value) for value in values]

    def folded(self, join: Callable[[Term, Term], Term]) -> Term:
        """All the terms, joined from the left. A long run of them is computed piece by piece."""
        total, *others = self.terms
        for count, other in enumerate(others, 2):
            total = join(total, other)
            if count > _FEW_OPERANDS and isinstance(total, Apply):
                total = _cut(self._builder, total, self._shape)
        return total

    def finish(self, term: Term) -> None:
        """Make `term` the node's result."""
        builder, node, taken = self._builder, self._node, self._taken
        root = _in_type(builder, term, builder.dtype(node.output))
        while not (fits := builder.fits(root)) and taken:
            value = _worst(builder, taken)
            root = _in_type(builder, substituted(root, taken.pop(value).term, builder.view(value)))
        nodes = (*(inner for chain in taken.values() for inner in chain.nodes), node)
        root = root if fits else _cut(builder, root, self._shape)
        builder.set(node.output, Chain(nodes, self._shape, root))

    def _term(self, value: Value) -> Term:
        chain = self._builder.pending(value, Chain)
        if chain is None or (chain.shape != self._shape and not chain.may_repeat(self._builder)):
            return self._builder.view(value)
        self._taken[value] = chain
        return chain.term


def _worst(builder: Emitter, chains: Mapping[Value, Chain]) -> Value:
    """The one to leave out first: one that nothing can follow, or else the longest."""

    def badness(value: Value) -> tuple[bool, int]:
        term = chains[value].term
        return not builder.fits(Apply("Cast", term.dtype, (term,))), len(chains[value].nodes)

    return max(chains, key=badness)


def _in_type(builder: Emitter, term: Term, dtype: DType | None = None) -> Apply:
    dtype = dtype_of(term) if dtype is None else dtype
    if not isinstance(term, Apply) or term.dtype != dtype:
        term = builder.apply("Cast", term, dtype=dtype)
    assert isinstance(term, Apply)
    return term


def _cut(builder: Emitter, root: Apply, shape: Shape) -> Apply:
    """The term with as much computed beforehand as it takes to make it fit."""
    while not builder.fits(root):
        first = next(part for part in parts_of(root)[1] if not builder.fits(part))
        inner = [operand for operand in first.operands if isinstance(operand, Apply)]
        part = max(inner, key=lambda operand: len(parts_of(operand)[1]))
        result = Chain(builder.nodes, _own_shape(part, shape), part).emit(builder)
        root = _in_type(builder, substituted(root, part, result))
    return root


def _own_shape(term: Apply, shape: Shape) -> Shape:
    """`shape`, but for the axes along which the term does not vary."""
    shapes = [(1,) * (len(shape) - view.rank) + view.shape for view in parts_of(term)[0]]
    return tuple(
        size if any(own[axis] != 1 for own in shapes) else 1 for axis, size in enumerate(shape)
    )
