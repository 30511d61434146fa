"""Norms with no kernel of their own, made of reductions and chains."""

import functools

import numpy as np

from epkit_api import Node
from epkit_api.dims import Dim
from epkit_api.toolkit.views import View
from epkit_cpu.lowering.builder import FLOAT, Builder
from epkit_cpu.lowering.chain import Chain, Term, apply, computed
from epkit_cpu.lowering.copies import padded
from epkit_cpu.lowering.epilogue import Unary
from epkit_cpu.lowering.operators.reductions import reduced
from epkit_cpu.lowering.registry import Decline, lowers

_WIDEST_LRN = 5  # its chain has room for no more inputs
_POSITIVE = Unary("CLIP", float(np.finfo(FLOAT).tiny), float(np.finfo(FLOAT).max))


@lowers("LpNormalization")
def lp_normalization(builder: Builder, node: Node) -> None:
    """Dividing by the largest first keeps the squares from overflowing or vanishing."""
    builder.require_floats(node.output)
    x, p = builder.view(node.reads[0]), node.attributes["p"]
    if p not in (1, 2):
        raise Decline
    axes = {node.attributes["axis"] % x.rank}
    peak = reduced(builder, computed(builder, x.shape, apply(Unary("ABS"), x)), axes, "MAX")
    peak = computed(builder, peak.shape, apply(_POSITIVE, peak))
    x = computed(builder, x.shape, apply("DIV", x, peak))
    total = reduced(builder, x, axes, "SUM_SQUARE" if p == 2 else "SUM_MAGNITUDE")
    norm = apply(Unary("SQRT"), total) if p == 2 else total
    divisor = computed(builder, total.shape, apply("WHERE", total, norm, 1.0))
    builder.set(node.output, Chain((node,), x.shape, FLOAT, apply("DIV", x, divisor)))


@lowers("MeanVarianceNormalization")
def mean_variance_normalization(builder: Builder, node: Node) -> None:
    builder.require_floats(node.output)
    x = builder.view(node.reads[0])
    axes = {axis % x.rank for axis in node.attributes["axes"]} or set(range(x.rank))
    for _ in range(2):  # the mean's rounding error would be all the spread of equal numbers
        x = computed(builder, x.shape, apply("SUB", x, reduced(builder, x, axes, "MEAN")))
    squares = computed(builder, x.shape, apply(Unary("SQUARE"), x))
    variance = reduced(builder, squares, axes, "MEAN")
    spread = apply("ADD", apply(Unary("SQRT"), variance), node.attributes["epsilon"])
    divisor = computed(builder, variance.shape, spread)
    builder.set(node.output, Chain((node,), x.shape, FLOAT, apply("DIV", x, divisor)))


@lowers("LRN")
def local_response_normalization(builder: Builder, node: Node) -> None:
    builder.require_floats(node.output)
    x, attributes, size = builder.view(node.reads[0]), node.attributes, node.attributes["size"]
    if size > _WIDEST_LRN or min(attributes["alpha"], attributes["beta"], attributes["bias"]) <= 0:
        raise Decline
    amounts: list[tuple[Dim, Dim]] = [(0, 0)] * x.rank
    amounts[1] = (size - 1) // 2, size // 2
    squares = computed(builder, x.shape, apply(Unary("SQUARE"), x))
    squares = padded(builder, squares, amounts, View.of(np.zeros((), FLOAT)), builder.order(x))
    neighbours: list[Term] = [squares.sliced(1, start, x.shape[1]) for start in range(size)]
    total = functools.reduce(functools.partial(apply, "ADD"), neighbours)
    scaled = apply("MUL", total, attributes["alpha"] / size)
    base = computed(builder, x.shape, apply("ADD", scaled, attributes["bias"]))
    factor = apply(Unary("EXP"), apply("MUL", apply(Unary("LOG"), base), -attributes["beta"]))
    builder.set(node.output, computed(builder, x.shape, apply("MUL", x, factor)))
