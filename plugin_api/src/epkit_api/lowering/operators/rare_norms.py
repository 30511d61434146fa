"""Norms with no primitive of their own, made of reductions and chains."""

import functools

import numpy as np

from epkit_api.dims import Dim
from epkit_api.graph import Node
from epkit_api.lowering.builder import Decline
from epkit_api.lowering.chains import chained, computed
from epkit_api.lowering.copies import padded, scalar
from epkit_api.lowering.elements import FLOAT
from epkit_api.lowering.emitter import Emitter
from epkit_api.lowering.lines import reduced
from epkit_api.lowering.operators import lowers
from epkit_api.lowering.terms import Term

_WIDEST_LRN = 15
_POSITIVE = float(np.finfo(FLOAT).tiny), float(np.finfo(FLOAT).max)


@lowers("LpNormalization")
def lp_normalization(builder: Emitter, node: Node) -> None:
    """Dividing by the largest first keeps the squares from overflowing or vanishing."""
    f, dtype = builder.apply, builder.float_type(node.output)
    x, p = builder.view(node.reads[0]), node.attributes["p"]
    if p not in (1, 2):
        raise Decline("its LpNormalization needs a p of 1 or 2")
    axes = {node.attributes["axis"] % x.rank}
    peak = reduced(builder, computed(builder, x.shape, f("Abs", x)), axes, "max")
    peak = computed(builder, peak.shape, f("Clip", peak, *_POSITIVE))
    x = computed(builder, x.shape, f("Div", x, peak))
    total = reduced(builder, x, axes, "sum_of_squares" if p == 2 else "sum_of_magnitudes")
    norm = f("Sqrt", total) if p == 2 else total
    divisor = computed(builder, total.shape, f("Where", f("Equal", total, 0.0), 1.0, norm))
    builder.set(node.output, chained(builder, x.shape, f("Div", x, divisor), dtype))


@lowers("MeanVarianceNormalization")
def mean_variance_normalization(builder: Emitter, node: Node) -> None:
    f, dtype, x = builder.apply, builder.float_type(node.output), builder.view(node.reads[0])
    axes = {axis % x.rank for axis in node.attributes["axes"]} or set(range(x.rank))
    for _ in range(2):  # the mean's rounding error would be all the spread of equal numbers
        x = computed(builder, x.shape, f("Sub", x, reduced(builder, x, axes, "mean", FLOAT)))
    variance = reduced(builder, computed(builder, x.shape, f("Square", x)), axes, "mean")
    spread = f("Add", f("Sqrt", variance), float(node.attributes["epsilon"]))
    divisor = computed(builder, variance.shape, spread)
    builder.set(node.output, chained(builder, x.shape, f("Div", x, divisor), dtype))


@lowers("LRN")
def local_response_normalization(builder: Emitter, node: Node) -> None:
    f, dtype, x = builder.apply, builder.float_type(node.output), builder.view(node.reads[0])
    alpha, beta, bias = (float(node.attributes[name]) for name in ("alpha", "beta", "bias"))
    size = node.attributes["size"]
    if size > _WIDEST_LRN or min(alpha, beta, bias) <= 0:
        raise Decline(f"its LRN needs positive numbers, and at most {_WIDEST_LRN} channels")
    amounts: list[tuple[Dim, Dim]] = [(0, 0)] * x.rank
    amounts[1] = (size - 1) // 2, size // 2
    squares = computed(builder, x.shape, f("Square", x))
    squares = padded(builder, squares, amounts, scalar(builder, 0, FLOAT), builder.order(x))
    neighbours: list[Term] = [squares.sliced(1, start, x.shape[1]) for start in range(size)]
    total = functools.reduce(functools.partial(f, "Add"), neighbours)
    base = computed(builder, x.shape, f("Add", f("Mul", total, alpha / size), bias))
    factor = f("Exp", f("Mul", f("Log", base), -beta))
    builder.set(node.output, chained(builder, x.shape, f("Mul", x, factor), dtype))
