"""Elementwise operators, as links of a chain. The functions are formulas.cuh's, or C's own."""

import functools

import numpy as np

from epkit_api import Node
from epkit_api.ops.contrib import MICROSOFT
from epkit_api.ops.semantics.number_formats import finite_range
from epkit_api.ops.semantics.statistics import is_training
from epkit_api.toolkit.patterns import scalar_of
from epkit_api.toolkit.raising import DOMAIN
from epkit_cuda.lowering.builder import Builder
from epkit_cuda.lowering.chain import Apply, Operands, Term
from epkit_cuda.lowering.copies import reshaped
from epkit_cuda.lowering.elements import FLOAT, FLOATS
from epkit_cuda.lowering.registry import Decline, lowers

_OF_ANY_TYPE = {
    "Abs": "op::absolute",
    "Add": "op::add",
    "And": "op::bits_and",
    "BitwiseAnd": "op::bits_and",
    "BitwiseNot": "op::bits_not",
    "BitwiseOr": "op::bits_or",
    "BitwiseXor": "op::bits_xor",
    "Equal": "op::equal",
    "Greater": "op::greater",
    "GreaterOrEqual": "op::greater_or_equal",
    "Less": "op::less",
    "LessOrEqual": "op::less_or_equal",
    "Mul": "op::multiply",
    "Neg": "op::negate",
    "Not": "op::invert",
    "Or": "op::bits_or",
    "PRelu": "op::leaky_relu",
    "Relu": "op::relu",
    "Sign": "op::sign",
    "Sub": "op::subtract",
    "Where": "op::choose",
    "Xor": "op::bits_xor",
}
_IN_MATH_LIBRARY = (
    "Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Expm1 Floor Log Log1p Sin Sinh Sqrt "
    "Tan Tanh"
)
# The function, and then the attributes that it takes.
_OF_FLOATS = {
    **{op_type: f"{op_type.lower()}f" for op_type in _IN_MATH_LIBRARY.split()},
    "Celu": "op::celu alpha",
    "Elu": "op::elu alpha",
    "HardSigmoid": "op::hard_sigmoid alpha beta",
    "HardSwish": "op::hard_swish",
    "IsInf": "op::is_infinite detect_negative detect_positive",
    "IsNaN": "op::is_nan",
    "LeakyRelu": "op::leaky_relu alpha",
    "Mish": "op::mish",
    "Reciprocal": "op::reciprocal",
    "Round": "rintf",
    "Selu": "op::selu alpha gamma",
    "Sigmoid": "op::sigmoid",
    "Softplus": "op::softplus",
    "Softsign": "op::softsign",
    "Swish": "op::swish alpha",
    "ThresholdedRelu": "op::threshold alpha",
}
_FOLDS = {"Max": "larger", "Mean": "op::add", "Min": "smaller", "Sum": "op::add"}


def _apply(builder: Builder, node: Node, function: str, *attributes: str) -> None:
    if node.attributes.get("broadcast"):
        raise Decline("it does not broadcast as opsets before 7 did")
    operands = Operands(builder, node, node.reads)
    operands.finish(function, *operands.terms, *(float(node.attributes[a]) for a in attributes))


@lowers(*_OF_ANY_TYPE)
def of_any_type(builder: Builder, node: Node) -> None:
    _apply(builder, node, _OF_ANY_TYPE[node.op_type])


@lowers(*_OF_FLOATS)
def of_floats(builder: Builder, node: Node) -> None:
    builder.float_type(*node.reads)
    _apply(builder, node, *_OF_FLOATS[node.op_type].split())


@lowers("HardSwish", domain=DOMAIN)
def hard_gate(builder: Builder, node: Node) -> None:
    _apply(builder, node, "op::hard_gate", "alpha", "beta")


@lowers("QuickGelu", domain=MICROSOFT)
def quick_gelu(builder: Builder, node: Node) -> None:
    builder.float_type(*node.reads)
    _apply(builder, node, "op::swish", "alpha")


@lowers("Gelu")
@lowers("BiasGelu", "FastGelu", "Gelu", domain=MICROSOFT)
def gelu(builder: Builder, node: Node) -> None:
    builder.float_type(*node.reads)
    operands = Operands(builder, node, node.reads)
    x = Apply("op::add", FLOAT, operands.terms) if len(node.reads) > 1 else operands.terms[0]
    is_tanh = node.op_type == "FastGelu" or node.attributes.get("approximate") == "tanh"
    operands.finish("op::gelu_tanh" if is_tanh else "op::gelu", x)


@lowers(*_FOLDS)
def fold(builder: Builder, node: Node) -> None:
    if len(node.reads) > 8:
        raise Decline("it takes at most 8 operands")
    dtype, operands = builder.dtype(node.output), Operands(builder, node, node.reads)

    def join(a: Term, b: Term) -> Term:
        return Apply(_FOLDS[node.op_type], FLOAT if dtype in FLOATS else dtype, (a, b))

    total = functools.reduce(join, operands.terms)
    if node.op_type == "Mean":
        builder.float_type(node.output)
        operands.finish("op::divide", total, float(len(node.reads)))
    else:
        operands.finish("op::same", total)


@lowers("Cast", "CastLike")
def cast(builder: Builder, node: Node) -> None:
    operands = Operands(builder, node, node.reads[:1])
    operands.finish("op::same", *operands.terms)


@lowers("Div", "Mod")
def divide(builder: Builder, node: Node) -> None:
    is_float, divisor = builder.dtype(node.output) in FLOATS, node.reads[1].constant
    if not is_float and (divisor is None or not (divisor.read() > 0).all()):
        raise Decline("it divides integers only by positive constants")
    if node.op_type == "Div":
        _apply(builder, node, "op::divide")
    elif node.attributes["fmod"]:
        _apply(builder, node, "fmodf" if is_float else "op::truncated_remainder")
    elif is_float:
        raise Decline("its Mod of floats needs fmod=1")
    else:
        _apply(builder, node, "op::floored_remainder")


@lowers("Pow")
def power(builder: Builder, node: Node) -> None:
    builder.float_type(node.output)
    exponent = node.reads[1]
    if scalar_of(exponent) == 2:
        operands = Operands(builder, node, node.reads[:1])
        operands.finish("op::square", *operands.terms)
    else:
        builder.float_type(exponent)  # rounding an integer could change its parity
        _apply(builder, node, "powf")


@lowers("Clip")
def clip(builder: Builder, node: Node) -> None:
    dtype, operands = builder.dtype(node.output), Operands(builder, node, node.reads[:1])
    bounds = [
        reshaped(builder, builder.view(given), ())
        if given
        else builder.constant(np.array(end, dtype))
        for given, end in zip(map(node.input, (1, 2)), finite_range(dtype), strict=True)
    ]
    operands.finish("op::clip", *operands.terms, *(Apply("op::same", dtype, [b]) for b in bounds))


@lowers("BatchNormalization")
def batch_norm(builder: Builder, node: Node) -> None:
    x, *parameters = node.reads
    rank = len(builder.shape(x))
    if is_training(node) or rank < 2 or any(len(builder.shape(p)) != 1 for p in parameters):
        raise Decline("it normalizes batches only by channel, and only for inference")
    for value in node.reads:
        builder.float_type(value)
    by_channel = (builder.shape(x)[1], *[1] * (rank - 2))
    views = [reshaped(builder, builder.view(value), by_channel) for value in parameters]
    operands = Operands(builder, node, [x])
    operands.finish("op::batch_norm", *operands.terms, *views, float(node.attributes["epsilon"]))
