"""Einsum of one or two operands: sums and transposes, and then one batched product."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from epkit_api.dims import Dim, broadcast, equal, product
from epkit_api.graph import Node
from epkit_api.lowering.builder import Decline
from epkit_api.lowering.copies import reshaped
from epkit_api.lowering.emitter import Emitter
from epkit_api.lowering.lines import reduced
from epkit_api.lowering.matrices import multiplied
from epkit_api.lowering.operators import lowers
from epkit_api.ops.semantics.einsum_equation import Labels, parse_equation
from epkit_api.toolkit.views import View


@lowers("Einsum")
def einsum(builder: Emitter, node: Node) -> None:
    builder.float_type(*node.reads)
    shapes = [builder.shape(value) for value in node.reads]
    terms, output = parse_equation(node.attributes["equation"], list(map(len, shapes)))
    has_diagonal = any(len(set(term)) < len(term) for term in terms)
    if len(terms) > 2 or has_diagonal:
        raise Decline("its Einsum takes at most two operands, and no diagonal")
    if len(terms) == 1:
        view, labels = _summed(builder, builder.view(node.reads[0]), terms[0], output)
    else:
        view, labels = _contracted(builder, node, terms, output)
    result = view.transposed(tuple(map(labels.index, output)))
    builder.set(node.output, replace(result, shape=builder.shape(node.output)))


def _contracted(
    builder: Emitter, node: Node, terms: Sequence[Labels], output: Labels
) -> tuple[View, Labels]:
    sides = list(zip(node.reads, terms, strict=True))
    # A constant goes to the right, where it is packed once.
    (a, left_term), (b, right_term) = sides[::-1] if node.reads[0].constant else sides
    sizes = dict(zip(left_term, builder.shape(a), strict=True))
    for label, size in zip(right_term, builder.shape(b), strict=True):
        if not builder.assumes(equal(sizes.setdefault(label, size), size)):
            sizes[label] = broadcast(sizes[label], size)
    batch = [label for label in output if label in left_term and label in right_term]
    rows = [label for label in output if label not in right_term]
    columns = [label for label in output if label not in left_term]
    depth = [label for label in left_term if label in right_term and label not in output]
    outer = [batch] if batch else []

    def matrices(view: View, term: Labels, *groups: list[str]) -> View:
        view, term = _summed(builder, view, term, [*batch, *rows, *columns, *depth])
        return _grouped(builder, view, term, [*outer, *groups], sizes)

    left = matrices(builder.view(a), left_term, rows, depth)
    right = matrices(builder.view(b), right_term, depth, columns)
    shape = (*left.shape[:-1], right.shape[-1])
    result = builder.emitted(multiplied(builder, left, right, shape))
    labels = (*batch, *rows, *columns)
    return reshaped(builder, result, tuple(sizes[label] for label in labels)), labels


def _summed(
    builder: Emitter, view: View, labels: Labels, wanted: Collection[str]
) -> tuple[View, Labels]:
    """The view without the axes that nothing else names."""
    kept = [axis for axis, label in enumerate(labels) if label in wanted]
    if len(kept) < len(labels):
        sums = reduced(builder, view, set(range(view.rank)).difference(kept), "sum")
        view = reshaped(builder, sums, tuple(view.shape[axis] for axis in kept))
    return view, tuple(labels[axis] for axis in kept)


def _grouped(
    builder: Emitter,
    view: View,
    labels: Labels,
    groups: Sequence[list[str]],
    sizes: Mapping[str, Dim],
) -> View:
    """The view with one axis for each group of labels."""
    order = [label for group in groups for label in group]
    view = view.transposed(tuple(map(labels.index, order)))
    view = view.broadcast_to(tuple(sizes[label] for label in order))
    return reshaped(builder, view, tuple(product(sizes[k] for k in group) for group in groups))
