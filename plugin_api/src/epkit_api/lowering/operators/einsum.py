"""Einsum: diagonals, sums and transposes, and batched products of two operands at a time."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from epkit_api.dims import Dim, broadcast, equal, product
from epkit_api.graph import Node
from epkit_api.lowering.chains import computed
from epkit_api.lowering.copies import reshaped
from epkit_api.lowering.emitter import Emitter
from epkit_api.lowering.lines import reduced
from epkit_api.lowering.matrices import multiplied
from epkit_api.lowering.operators import lowers
from epkit_api.ops.semantics.einsum_equation import Labels, parse_equation
from epkit_api.toolkit.views import View


class _Operand(NamedTuple):
    view: View
    labels: Labels

    @property
    def sizes(self) -> dict[str, Dim]:
        return dict(zip(self.labels, self.view.shape, strict=True))


@lowers("Einsum")
def einsum(builder: Emitter, node: Node) -> None:
    builder.real_type(*node.reads)
    views = [builder.view(value) for value in node.reads]
    terms, output = parse_equation(node.attributes["equation"], [view.rank for view in views])
    operands = list(map(_diagonal, views, terms))
    while len(operands) > 1:
        pair = _cheapest_pair(builder, operands, output)
        first, second = (operands[index] for index in pair)
        wanted = _wanted(operands, pair, output)
        operands = [x for index, x in enumerate(operands) if index not in pair]
        operands.append(_contracted(builder, first, second, wanted))
    view, labels = _summed(builder, *operands[0], output)
    result = view.transposed(tuple(map(labels.index, output)))
    builder.set(node.output, replace(result, shape=builder.shape(node.output)))


def _diagonal(view: View, term: Labels) -> _Operand:
    """With one axis for each label."""
    labels = tuple(dict.fromkeys(term))
    shape = tuple(view.shape[term.index(label)] for label in labels)
    strides = tuple(
        sum(stride for own, stride in zip(term, view.strides, strict=True) if own == label)
        for label in labels
    )
    return _Operand(replace(view, shape=shape, strides=strides), labels)


def _wanted(operands: Sequence[_Operand], pair: Collection[int], output: Labels) -> Labels:
    """The labels that the product of a pair must keep."""
    own = {label for index in pair for label in operands[index].labels}
    others = [x.labels for index, x in enumerate(operands) if index not in pair]
    return tuple(label for label in dict.fromkeys(itertools.chain(output, *others)) if label in own)


def _cheapest_pair(builder: Emitter, operands: Sequence[_Operand], output: Labels) -> Sequence[int]:
    def cost(pair: Sequence[int]) -> tuple[int, ...]:
        sizes = operands[pair[0]].sizes | operands[pair[1]].sizes
        result = product(sizes[label] for label in _wanted(operands, pair, output))
        return tuple(map(builder.facts.estimate, (result, product(sizes.values()))))

    return min(itertools.combinations(range(len(operands)), 2), key=cost)


def _contracted(builder: Emitter, a: _Operand, b: _Operand, output: Labels) -> _Operand:
    # A constant goes to the right, where it is packed once. So does the result's last axis.
    is_turned = bool(output) and output[-1] not in b.labels and not b.view.buffer.constant
    if a.view.buffer.constant or is_turned:
        a, b = b, a
    sizes = a.sizes
    for label, size in b.sizes.items():
        if not builder.assumes(equal(sizes.setdefault(label, size), size)):
            sizes[label] = broadcast(sizes[label], size)
    batch = [label for label in output if label in a.labels and label in b.labels]
    rows = [label for label in output if label not in b.labels]
    columns = [label for label in output if label not in a.labels]
    depth = [label for label in a.labels if label in b.labels and label not in output]
    outer, labels = [batch] if batch else [], (*batch, *rows, *columns)

    def matrices(operand: _Operand, *groups: list[str]) -> View:
        view, term = _summed(builder, *operand, [*labels, *depth])
        return _grouped(builder, view, term, [*outer, *groups], sizes)

    if not rows and not columns:  # as matrices, these would be single elements
        left, right = matrices(a, depth), matrices(b, depth)
        terms = computed(builder, left.shape, builder.apply("Mul", left, right))
        result = reduced(builder, terms, [terms.rank - 1], "sum", left.dtype)
    else:
        left, right = matrices(a, rows, depth), matrices(b, depth, columns)
        result = builder.emitted(
            multiplied(builder, left, right, (*left.shape[:-1], right.shape[-1]))
        )
    return _Operand(reshaped(builder, result, tuple(sizes[label] for label in labels)), labels)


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
