"""Softmax and the common norms."""

from collections.abc import Sequence

import numpy as np

from epkit_api.dims import exact_quotient, product
from epkit_api.graph import Node, Value
from epkit_api.lowering.builder import Decline
from epkit_api.lowering.chains import Chain, Operands, chained, computed
from epkit_api.lowering.copies import reshaped
from epkit_api.lowering.elements import FLOAT, FLOATS
from epkit_api.lowering.emitter import Emitter
from epkit_api.lowering.finishing import taken
from epkit_api.lowering.lines import normalized, normalized_term, reduced, rows_along
from epkit_api.lowering.operators import lowers
from epkit_api.lowering.primitives import Norm
from epkit_api.lowering.products import Product
from epkit_api.lowering.terms import Term
from epkit_api.ops.contrib import MICROSOFT
from epkit_api.ops.semantics.reduction_axes import softmax_axes
from epkit_api.ops.semantics.statistics import is_training
from epkit_api.toolkit.raising import DOMAIN
from epkit_api.toolkit.views import View

_NO_STATISTICS = "its norms do not give their statistics"


@lowers("LogSoftmax", "Softmax")
def softmax(builder: Emitter, node: Node) -> None:
    builder.real_type(node.output)
    x = builder.view(node.reads[0])
    if not x.rank:
        raise Decline("its softmax needs an axis")
    rows, _ = rows_along(builder, x, softmax_axes(node, x.rank))
    builder.softmax(rows, logarithm=node.is_a("LogSoftmax"))
    builder.set(node.output, rows.output)


@lowers("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
@lowers("Normalize", domain=DOMAIN)
def layer_norm(builder: Emitter, node: Node) -> None:
    has_statistics = node.writes != [node.outputs[0]]
    if has_statistics and not (node.is_a("LayerNormalization") and node.has_output(0)):
        raise Decline(_NO_STATISTICS)
    value, get = node.reads[0], node.attributes.get
    dtype, shape = builder.float_type(value, node.output), builder.shape(value)
    axes = get("axes") or range(node.attributes["axis"] % len(shape), len(shape))
    centre = bool(get("centre", node.is_a("LayerNormalization")))
    norm = _norm(builder, node, centre, node.input(1), node.input(2))
    if has_statistics:
        _set_statistics(builder, node, builder.view(value), axes, norm.epsilon)
    is_plain = bool(node.domain) or all(
        product(builder.shape(weight)[: -len(axes)]) == 1 for weight in node.reads[1:]
    )
    if is_plain and builder.maps_before_norms and (chain := builder.pending(value, Chain)):
        builder.nodes, is_shared = (*chain.nodes, node), not builder.graph.sole_consumer(value)
        rows = normalized_term(builder, chain.term, shape, dtype, axes, norm, keeps_input=is_shared)
        builder.set(value if is_shared else None, rows.input)
        return builder.set(node.output, rows.output)
    x = builder.view(value)
    if is_plain:
        return builder.set(node.output, normalized(builder, x, axes, norm))
    term: Term = normalized(builder, x, axes, Norm(norm.epsilon, centre))
    for function, by_row in (("Mul", norm.scale), ("Add", norm.bias)):
        term = builder.apply(function, term, by_row) if by_row else term
    return builder.set(node.output, chained(builder, x.shape, term, x.dtype))


@lowers("SkipLayerNormalization", "SkipSimplifiedLayerNormalization", domain=MICROSOFT)
def skip_layer_norm(builder: Emitter, node: Node) -> None:
    if node.has_output(1) or node.has_output(2):
        raise Decline(_NO_STATISTICS)
    dtype, centre = builder.float_type(*node.reads[:2]), node.op_type == "SkipLayerNormalization"
    bias, shift = (node.input(3), node.input(4)) if centre else (None, node.input(3))
    norm = _norm(builder, node, centre, node.input(2), bias, shift)
    shape, keeps = builder.shape(node.reads[0]), node.has_output(3)
    total = None if builder.maps_before_norms else _sum_in_epilogue(builder, node, shift)
    if total is None:
        term = builder.apply("Add", *map(builder.view, node.reads[:2]))
        term = builder.apply("Add", term, builder.view(shift)) if shift else term
        if builder.maps_before_norms:
            axes = [len(shape) - 1]
            rows = normalized_term(builder, term, shape, dtype, axes, norm, keeps_input=keeps)
            return builder.set_all(node, rows.output, None, None, rows.input)
        total = computed(builder, shape, term, dtype)
    result = normalized(builder, total, [total.rank - 1], norm)
    return builder.set_all(node, result, None, None, total)


@lowers("GroupNormalization", "InstanceNormalization")
@lowers("GroupNormalize", domain=DOMAIN)
def group_norm(builder: Emitter, node: Node) -> None:
    f, dtype, x = builder.apply, builder.float_type(*node.reads), builder.view(node.reads[0])
    (batch, channels), groups = x.shape[:2], node.attributes.get("num_groups", x.shape[1])
    if (members := exact_quotient(channels, groups)) is None:
        raise Decline("its group norm needs channels that are known to divide")
    grouped = reshaped(builder, x, (batch, groups, members, product(x.shape[2:])))
    plain = normalized(builder, grouped, [2, 3], _norm(builder, node, centre=True))
    by_group = bool(node.domain) or (node.is_a("GroupNormalization") and node.version < 21)
    scale, bias = (
        reshaped(builder, builder.view(value), (groups, 1 if by_group else members, 1))
        for value in node.reads[1:]
    )
    if members != 1 and by_group:
        scale, bias = (view.broadcast_to((groups, members, 1)) for view in (scale, bias))
    by_channel = (channels, *[1] * (x.rank - 2))
    scale, bias = (reshaped(builder, view, by_channel) for view in (scale, bias))
    term = f("Add", f("Mul", reshaped(builder, plain, x.shape), scale), bias)
    builder.set(node.output, chained(builder, x.shape, term, dtype))


@lowers("BatchNormalization")
def batch_norm(builder: Emitter, node: Node) -> None:
    f, (x, *parameters), epsilon = builder.apply, node.reads, float(node.attributes["epsilon"])
    rank = len(builder.shape(x))
    if is_training(node) or rank < 2 or any(len(builder.shape(p)) != 1 for p in parameters):
        raise Decline("it normalizes batches only by channel, and only for inference")
    builder.float_type(x)
    trailing = [1] * (rank - 2)
    constants = [p.constant.read().astype(np.float64) for p in parameters if p.constant]
    slope: Term
    if len(constants) == len(parameters):
        scales, biases, means, variances = (c.reshape(-1, *trailing) for c in constants)
        with np.errstate(all="ignore"):
            factor = scales / np.sqrt(variances + epsilon)
            shift = biases - means * factor
            mean, slope, bias = (builder.constant(a.astype(FLOAT)) for a in (means, factor, biases))
        product_ = builder.pending(x, Product)
        if product_ and (factors := product_.per_column(factor)) is not None:
            extended = product_.rescaled(node, factors, product_.per_column(shift))
            if extended := taken(builder, extended):
                return builder.set(node.output, extended)
    elif any(builder.dtype(value) not in FLOATS for value in parameters):
        raise Decline("it has BatchNormalization only of floats of at most 32 bits")
    else:
        by_channel = (builder.shape(x)[1], *trailing)
        scale, bias, mean, variance = (
            reshaped(builder, builder.view(value), by_channel) for value in parameters
        )
        slope = f("Div", scale, f("Sqrt", f("Add", variance, epsilon)))
    operands = Operands(builder, node, [x])
    return operands.finish(f("Add", f("Mul", f("Sub", *operands.terms, mean), slope), bias))


def _set_statistics(
    builder: Emitter, node: Node, x: View, axes: Sequence[int], epsilon: float
) -> None:
    f, mean = builder.apply, reduced(builder, x, axes, "mean", FLOAT)
    terms: list[Term] = [mean]
    if node.has_output(2):
        squares = computed(builder, x.shape, f("Square", f("Sub", x, mean)))
        variance = reduced(builder, squares, axes, "mean")
        terms.append(f("Reciprocal", f("Sqrt", f("Add", variance, epsilon))))
    for value, term in zip(node.outputs[1:], terms, strict=False):
        if value is not None:
            builder.set(value, chained(builder, mean.shape, term, builder.dtype(value)))


def _norm(
    builder: Emitter,
    node: Node,
    centre: bool,
    scale: Value | None = None,
    bias: Value | None = None,
    shift: Value | None = None,
) -> Norm:
    if scale or bias or shift:
        builder.float_type(scale, bias, shift)
    weights = map(builder.optional_view, (scale, bias))
    return Norm(float(node.attributes["epsilon"]), centre, *weights)


def _sum_in_epilogue(builder: Emitter, node: Node, shift: Value | None) -> View | None:
    x, skip = node.reads[:2]
    if x is skip or x.shape != skip.shape or (shift is not None and shift.constant is None):
        return None
    for own, other in ((x, skip), (skip, x)):
        before = builder.pending(own, Product)
        if before and shift is not None and shift.constant is not None:
            numbers = before.per_column(shift.constant.read())
            before = None if numbers is None else before.affine(node, None, numbers)
        if before and (extended := taken(builder, before.plus(node, builder.view(other)))):
            return builder.emitted(extended)
    return None
