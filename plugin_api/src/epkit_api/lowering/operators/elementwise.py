"""Elementwise operators: into the epilogue of a pending product if they fit, or else a chain."""

import functools
import math
from collections.abc import Callable

import numpy as np

from epkit_api.graph import Node, Value
from epkit_api.lowering.builder import Decline
from epkit_api.lowering.chains import Operands, chained
from epkit_api.lowering.copies import reshaped
from epkit_api.lowering.elements import FLOATS
from epkit_api.lowering.emitter import Emitter
from epkit_api.lowering.finishing import taken
from epkit_api.lowering.operators import lowers
from epkit_api.lowering.products import Product
from epkit_api.lowering.terms import PARAMETERS, Activation, Term, activation_of
from epkit_api.ops.contrib import MICROSOFT
from epkit_api.ops.semantics.number_formats import finite_range
from epkit_api.toolkit.patterns import scalar_of
from epkit_api.toolkit.raising import DOMAIN

_OF_NUMBERS = "Abs Neg Relu Sign".split()

_AS_NAMED = (
    "And BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Div Equal Less LessOrEqual Not Or PRelu Where"
).split()
_MIRRORED = {"Greater": "Less", "GreaterOrEqual": "LessOrEqual"}
_FOLDS = {"Add": "Add", "Mean": "Add", "Sum": "Add", **{n: n for n in ("Max", "Min", "Mul", "Sub")}}

_SIMPLE_POWERS: dict[float, str] = {2: "Square", 0.5: "Sqrt", -1: "Reciprocal"}
_POWERS: dict[float, Callable[[Callable[..., Term], Term], Term]] = {
    3: lambda f, x: f("Mul", f("Square", x), x),
    4: lambda f, x: f("Square", f("Square", x)),
    -2: lambda f, x: f("Square", f("Reciprocal", x)),
}


def _activate(builder: Emitter, node: Node, activation: Activation) -> None:
    product = builder.pending(node.reads[0], Product)
    if product and (extended := taken(builder, product.then(node, activation))):
        builder.set(node.output, extended)
    else:
        operands = Operands(builder, node, node.reads[:1])
        operands.finish(builder.apply(activation.function, *operands.terms, *activation.parameters))


@lowers(*PARAMETERS, *_OF_NUMBERS)
@lowers("HardSwish", domain=DOMAIN)
def unary(builder: Emitter, node: Node) -> None:
    if node.op_type in PARAMETERS:
        _require_floats(builder, node)
    if node.is_a("Celu") and not node.attributes["alpha"] > 0:
        raise Decline("its Celu needs a positive alpha")
    _activate(builder, node, activation_of(node.op_type, node.attributes))


@lowers("QuickGelu", domain=MICROSOFT)
def quick_gelu(builder: Emitter, node: Node) -> None:
    _require_floats(builder, node)
    _activate(builder, node, activation_of("Swish", node.attributes))


@lowers("BiasGelu", "FastGelu", "Gelu", domain=MICROSOFT)
def biased_gelu(builder: Emitter, node: Node) -> None:
    _require_floats(builder, node)
    (x, *bias), gelu = node.reads, Activation("GeluTanh" if node.op_type == "FastGelu" else "Gelu")
    if not bias:
        return _activate(builder, node, gelu)
    product = builder.pending(x, Product)
    shifted = product and bias[0].constant and _extended(builder, node, "Add", product, bias[0])
    if shifted and (extended := taken(builder, shifted.then(node, gelu))):
        return builder.set(node.output, extended)
    operands = Operands(builder, node, node.reads)
    return operands.finish(builder.apply(gelu.function, builder.apply("Add", *operands.terms)))


@lowers("BiasSplitGelu", domain=MICROSOFT)
def bias_split_gelu(builder: Emitter, node: Node) -> None:
    f, shape, dtype = builder.apply, builder.shape(node.output), builder.float_type(*node.reads)
    views, half = [builder.view(value) for value in node.reads], shape[-1]
    value, gate = (
        f("Add", *(view.sliced(view.rank - 1, start, half) for view in views))
        for start in (0, half)
    )
    builder.set(node.output, chained(builder, shape, f("Mul", value, f("Gelu", gate)), dtype))


@lowers("Clip")
def clip(builder: Emitter, node: Node) -> None:
    dtype, given = builder.dtype(node.output), (node.input(1), node.input(2))
    ends = list(zip(given, finite_range(dtype), strict=True))
    low, high = (float(end) if value is None else scalar_of(value) for value, end in ends)
    if dtype in FLOATS and low is not None and high is not None and not math.isnan(low - high):
        return _activate(builder, node, Activation("Clip", (low, high)))
    bounds = [
        reshaped(builder, builder.view(value), ())
        if value
        else builder.constant(np.array(end, dtype))
        for value, end in ends
    ]
    operands = Operands(builder, node, node.reads[:1])
    alike = (builder.apply("Cast", b, dtype=dtype) if b.dtype != dtype else b for b in bounds)
    return operands.finish(builder.apply("Clip", *operands.terms, *alike))


@lowers("Pow")
def power(builder: Emitter, node: Node) -> None:
    (x, given), exponent = node.reads, scalar_of(node.inputs[1])
    if not _is_real(builder, x) and exponent not in (2, 3, 4):
        raise Decline("it has most powers only of floats")
    with np.errstate(over="ignore"):  # rounding an integer could change its parity
        is_exact = exponent is not None and exponent == float(np.float32(exponent))
    if exponent is None or not is_exact or abs(exponent) > 2**53 or node.output.shape != x.shape:
        _require_floats(builder, node)
        operands = Operands(builder, node, [x, given])
        operands.finish(builder.apply("Pow", *operands.terms))
    elif exponent in _POWERS:
        operands = Operands(builder, node, [x])
        operands.finish(_POWERS[exponent](builder.apply, *operands.terms))
    elif exponent in _SIMPLE_POWERS:
        _activate(builder, node, Activation(_SIMPLE_POWERS[exponent]))
    else:
        _activate(builder, node, Activation("Pow", (exponent,)))


@lowers(*_FOLDS)
@lowers("BiasAdd", domain=MICROSOFT)
def fold(builder: Emitter, node: Node) -> None:
    function = _FOLDS.get(node.op_type, "Add")
    if node.is_a("Add", "Mul", "Sub", "Sum") and (product := _in_epilogue(builder, node, function)):
        return builder.set(node.output, product)
    operands = _broadcasting(builder, node)
    term = operands.folded(functools.partial(builder.apply, function))
    if node.is_a("Mean"):
        _require_floats(builder, node)
        term = builder.apply("Div", term, float(len(node.reads)))
    return operands.finish(term)


@lowers(*_AS_NAMED, *_MIRRORED, "BitShift", "Mod", "Xor")
def formula(builder: Emitter, node: Node) -> None:
    function, operands = node.op_type, _broadcasting(builder, node)
    terms = operands.terms
    if function in _MIRRORED:
        function, terms = _MIRRORED[function], terms[::-1]
    elif function == "Xor":
        function = "NotEqual"
    elif function == "BitShift":
        function = "Shift" + node.attributes["direction"].title()
    elif node.attributes.get("fmod"):
        function = "Remainder"
    operands.finish(builder.apply(function, *terms))


@lowers("Cast", "CastLike")
def cast(builder: Emitter, node: Node) -> None:
    operands = Operands(builder, node, node.reads[:1])
    operands.finish(builder.apply("Cast", *operands.terms, dtype=builder.dtype(node.output)))


def _broadcasting(builder: Emitter, node: Node) -> Operands:
    if node.attributes.get("broadcast"):
        raise Decline("it does not broadcast as opsets before 7 did")
    return Operands(builder, node, node.reads)


def _in_epilogue(builder: Emitter, node: Node, function: str) -> Product | None:
    if len(node.reads) != 2:
        return None
    a, b = node.reads
    for own, other in ((a, b),) if function == "Sub" else ((b, a), (a, b)):
        product = builder.pending(own, Product)
        keeps_shape = product is not None and product.shape == node.output.shape
        if product and keeps_shape and (more := _extended(builder, node, function, product, other)):
            return more
    return None


def _extended(
    builder: Emitter, node: Node, function: str, product: Product, other: Value
) -> Product | None:
    constant = other.constant
    if constant is not None and constant.size in (1, product.columns):
        numbers = product.per_column(constant.read())
        if numbers is not None and function == "Mul":
            return taken(builder, product.rescaled(node, numbers, None))
        if numbers is not None:
            shift = -numbers if function == "Sub" else numbers
            return taken(builder, product.rescaled(node, None, shift))
    if function == "Add" and product.takes_residual and other.shape == product.shape:
        return taken(builder, product.plus(node, builder.view(other)))
    return None


def _require_floats(builder: Emitter, node: Node) -> None:
    if not all(_is_real(builder, value) for value in node.reads):
        raise Decline(f"it has {node.op_type} only of the floats that it computes in")


def _is_real(builder: Emitter, value: Value) -> bool:
    dtype = builder.dtype(value)
    return dtype in FLOATS or dtype in builder.reals
