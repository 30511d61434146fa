"""Einsum of one or two operands: sums and transposes, and then one batched product."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from epkit_api import Array, Constant, Node, Value
from epkit_api.dims import Dim, equal, product
from epkit_api.graph import TensorType
from epkit_api.ops.semantics.einsum_equation import Labels, parse_equation
from epkit_api.toolkit.views import View
from epkit_cpu.lowering.builder import FLOAT, Builder
from epkit_cpu.lowering.copies import reshaped
from epkit_cpu.lowering.operators.matmul import matrix_product
from epkit_cpu.lowering.operators.reductions import reduced
from epkit_cpu.lowering.packing import packed
from epkit_cpu.lowering.registry import Decline, lowers


@lowers("Einsum")
def einsum(builder: Builder, node: Node) -> None:
    builder.require_floats(*node.reads)
    shapes = [builder.shape(value) for value in node.reads]
    terms, output = parse_equation(node.attributes["equation"], list(map(len, shapes)))
    has_diagonal = any(len(set(term)) < len(term) for term in terms)
    if len(terms) > 2 or has_diagonal:
        raise Decline
    if len(terms) == 1:
        view, labels = _summed(builder, builder.view(node.reads[0]), terms[0], output)
    else:
        view, labels = _contracted(builder, node, terms, output)
    result = view.transposed(tuple(map(labels.index, output)))
    builder.set(node.output, replace(result, shape=builder.shape(node.output)))


def _contracted(
    builder: Builder, node: Node, terms: Sequence[Labels], output: Labels
) -> tuple[View, Labels]:
    sides = list(zip(node.reads, terms, strict=True))
    # A constant goes to the right, where it is packed once.
    (a, left_term), (b, right_term) = sides[::-1] if node.reads[0].constant else sides
    sizes = dict(zip(left_term, builder.shape(a), strict=True))
    for label, size in zip(right_term, builder.shape(b), strict=True):
        if not builder.facts.assume(equal(sizes.setdefault(label, size), size)):
            raise Decline  # it is stretched from a size of 1
    batch = [label for label in output if label in left_term and label in right_term]
    rows = [label for label in output if label not in right_term]
    columns = [label for label in output if label not in left_term]
    depth = [label for label in left_term if label in right_term and label not in output]
    outer = [batch] if batch else []

    def matrices(view: View, term: Labels, *groups: list[str]) -> View:
        view, term = _summed(builder, view, term, [*batch, *rows, *columns, *depth])
        return _grouped(builder, view, term, [*outer, *groups], sizes)

    left = matrices(builder.view(a), left_term, rows, depth)
    if b.constant and set(right_term) <= {*batch, *depth, *columns}:
        weights = _grouped_constant(b.constant, right_term, [*outer, depth, columns])
        arranged = Value.of(b.name, weights)
    else:
        view = matrices(builder.view(b), right_term, depth, columns)
        arranged = Value(b.name, TensorType(FLOAT, view.shape))
        builder.set(arranged, view)
    right = packed(builder, arranged, lambda same: same, "as it is")
    shape = (*left.shape[:-1], product(sizes[label] for label in columns))
    result = matrix_product(builder, node, left, right, shape).emit(builder)
    labels = (*batch, *rows, *columns)
    return reshaped(builder, result, tuple(sizes[label] for label in labels)), labels


def _summed(
    builder: Builder, view: View, labels: Labels, wanted: Collection[str]
) -> tuple[View, Labels]:
    """The view without the axes that nothing else names."""
    kept = [axis for axis, label in enumerate(labels) if label in wanted]
    if len(kept) < len(labels):
        sums = reduced(builder, view, set(range(view.rank)).difference(kept), "SUM")
        view = reshaped(builder, sums, tuple(view.shape[axis] for axis in kept))
    return view, tuple(labels[axis] for axis in kept)


def _grouped(
    builder: Builder,
    view: View,
    labels: Labels,
    groups: Sequence[list[str]],
    sizes: Mapping[str, Dim],
) -> View:
    """The view with one axis for each group of labels."""
    order = [label for group in groups for label in group]
    view = view.transposed(tuple(map(labels.index, order)))
    view = replace(view, shape=tuple(sizes[label] for label in order))
    return reshaped(builder, view, tuple(product(sizes[k] for k in group) for group in groups))


def _grouped_constant(constant: Constant, labels: Labels, groups: Sequence[list[str]]) -> Constant:
    axes = [[labels.index(label) for label in group] for group in groups]
    order = tuple(axis for group in axes for axis in group)
    shape = tuple(math.prod(constant.shape[axis] for axis in group) for group in axes)

    def read() -> Array:
        return np.ascontiguousarray(constant.read().transpose(order)).reshape(shape)

    return Constant(FLOAT, shape, read, (constant.key, order, shape))
