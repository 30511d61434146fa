"""Softmax and the norms, which work along dense rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from epkit_api import Node, Value
from epkit_api.dims import Dim, product
from epkit_api.ops.semantics.statistics import is_training
from epkit_api.toolkit.raising import DOMAIN
from epkit_api.toolkit.views import View
from epkit_cpu.lowering.builder import FLOAT, Builder
from epkit_cpu.lowering.chain import Operands, apply
from epkit_cpu.lowering.copies import dense
from epkit_cpu.lowering.epilogue import Product
from epkit_cpu.lowering.registry import Decline, lowers


class Rows(NamedTuple):
    """An input and an output in one layout, with the chosen axes innermost."""

    input: View
    output: View
    rows: Dim
    width: Dim


def rows_along(builder: Builder, x: View, axes: Sequence[int]) -> Rows:
    outer = [axis for axis in builder.order(x) if axis not in axes]
    order = (*outer, *axes)
    rows, width = (product(x.shape[axis] for axis in part) for part in (outer, axes))
    return Rows(dense(builder, x, order), builder.new(x.shape, order=order), rows, width)


@lowers("LogSoftmax", "Softmax")
def softmax(builder: Builder, node: Node) -> None:
    builder.require_floats(node.output)
    x = builder.view(node.reads[0])
    if not x.rank:
        raise Decline
    axis = node.attributes["axis"] % x.rank
    rows = rows_along(builder, x, range(axis, x.rank) if node.version < 13 else [axis])
    builder.emit("softmax", **rows._asdict(), logarithm=int(node.is_a("LogSoftmax")))
    builder.set(node.output, rows.output)


def normalize(
    builder: Builder,
    x: View,
    axes: Sequence[int],
    scale: Value | None,
    bias: Value | None,
    *,
    epsilon: float,
    centre: bool,
) -> View:
    """Scale and bias must vary only along `axes`."""
    row = tuple(size if axis in axes else 1 for axis, size in enumerate(x.shape))
    factors, shifts = (
        v and dense(builder, builder.view(v).broadcast_to(row)) for v in (scale, bias)
    )
    rows = rows_along(builder, x, axes)
    builder.emit(
        "normalize",
        **rows._asdict(),
        scale=factors,
        bias=shifts,
        centre=int(centre),
        epsilon=epsilon,
    )
    return rows.output


@lowers("Normalize", domain=DOMAIN)
def raised_norm(builder: Builder, node: Node) -> None:
    x, scale, bias = builder.view(node.reads[0]), node.input(1), node.input(2)
    builder.set(node.output, normalize(builder, x, scale=scale, bias=bias, **node.attributes))


@lowers("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
def layer_norm(builder: Builder, node: Node) -> None:
    builder.require_floats(*node.reads)
    x, scale, bias = node.reads[0], node.input(1), node.input(2)
    rank = len(builder.shape(x))
    width = rank - node.attributes["axis"] % rank
    varies_by_row = any(product(builder.shape(v)[:-width]) != 1 for v in (scale, bias) if v)
    if varies_by_row or node.writes != [node.outputs[0]]:
        raise Decline
    epsilon, centre = node.attributes["epsilon"], node.is_a("LayerNormalization")
    axes = range(rank - width, rank)
    builder.set(
        node.output,
        normalize(builder, builder.view(x), axes, scale, bias, epsilon=epsilon, centre=centre),
    )


@lowers("BatchNormalization")
def batch_norm(builder: Builder, node: Node) -> None:
    x, *parameters = node.reads
    builder.require_floats(x)
    constants = [p.constant.read().astype(np.float64) for p in parameters if p.constant]
    rank = len(builder.shape(x))
    if len(constants) < 4 or is_training(node) or rank < 2 or constants[0].ndim != 1:
        raise Decline
    scale, bias, mean, variance = (c.reshape(-1, *[1] * (rank - 2)) for c in constants)
    with np.errstate(all="ignore"):
        factor = scale / np.sqrt(variance + node.attributes["epsilon"])
        shift = bias - mean * factor
    if before := builder.pending(x, Product):
        factors, shifts = before.per_column(factor), before.per_column(shift)
        if factors is not None and (extended := before.rescaled(node, factors, shifts)):
            builder.set(node.output, extended)
            return
    operands = Operands(builder, node, [x])
    centres, slopes, offsets = (View.of(part.astype(FLOAT)) for part in (mean, factor, bias))
    centred = apply("SUB", *operands.terms, centres)
    operands.finish(apply("ADD", apply("MUL", centred, slopes), offsets))
