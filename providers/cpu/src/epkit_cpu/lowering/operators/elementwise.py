"""Elementwise operators: into the epilogue of a pending product if they fit, or else a chain."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from epkit_api import Node, Value
from epkit_api.graph import DType
from epkit_api.toolkit.patterns import scalar_of
from epkit_api.toolkit.raising import DOMAIN
from epkit_cpu.lowering.builder import FLOAT, Builder
from epkit_cpu.lowering.chain import BOOL, READABLE, Operands, Term, apply
from epkit_cpu.lowering.copies import reshaped
from epkit_cpu.lowering.epilogue import Product, Unary
from epkit_cpu.lowering.registry import Decline, lowers

_HALF: DType = np.dtype(np.float16)

_UNARY: dict[str, Callable[[Mapping[str, Any]], Unary]] = {
    "Elu": lambda a: Unary("ELU", a["alpha"]),
    "Gelu": lambda a: Unary("GELU_TANH" if a.get("approximate") == "tanh" else "GELU"),
    "HardSigmoid": lambda a: Unary("HARD_SIGMOID", a["alpha"], a["beta"]),
    "HardSwish": lambda a: Unary("HARD_SWISH", a.get("alpha", 1 / 6), a.get("beta", 0.5)),
    "LeakyRelu": lambda a: Unary("LEAKY_RELU", a["alpha"]),
    "Relu": lambda a: Unary("CLIP", 0.0, math.inf),
    "Swish": lambda a: Unary("SWISH", a["alpha"]),
}
_PLAIN_UNARY = (
    "Abs Ceil Cos Erf Exp Floor Log Neg Reciprocal Round Sigmoid Sin Softplus Sqrt Tanh".split()
)

_FORMULAS: dict[str, Callable[..., Term]] = {
    "Add": functools.partial(apply, "ADD"),
    "And": functools.partial(apply, "MUL"),
    "Div": functools.partial(apply, "DIV"),
    "Equal": functools.partial(apply, "EQUAL"),
    "Greater": lambda a, b: apply("LESS", b, a),
    "GreaterOrEqual": lambda a, b: apply("LESS_OR_EQUAL", b, a),
    "IsNaN": lambda a: apply("DIFFER", a, a),
    "Less": functools.partial(apply, "LESS"),
    "LessOrEqual": functools.partial(apply, "LESS_OR_EQUAL"),
    "Max": lambda *terms: functools.reduce(functools.partial(apply, "MAX"), terms),
    "Min": lambda *terms: functools.reduce(functools.partial(apply, "MIN"), terms),
    "Mish": lambda a: apply("MUL", a, apply(Unary("TANH"), apply(Unary("SOFTPLUS"), a))),
    "Mul": functools.partial(apply, "MUL"),
    "Not": lambda a: apply("SUB", 1.0, a),
    "Or": functools.partial(apply, "MAX"),
    "PRelu": functools.partial(apply, "PRELU"),
    "Sub": functools.partial(apply, "SUB"),
    "Sum": lambda *terms: functools.reduce(functools.partial(apply, "ADD"), terms),
    "Where": functools.partial(apply, "WHERE"),
    "Xor": functools.partial(apply, "DIFFER"),
}
_POWERS: dict[float, Callable[[Term], Term]] = {
    3: lambda x: apply("MUL", apply(Unary("SQUARE"), x), x),
    4: lambda x: apply(Unary("SQUARE"), apply(Unary("SQUARE"), x)),
    -2: lambda x: apply(Unary("SQUARE"), apply(Unary("RECIPROCAL"), x)),
}


def unary_of(op_type: str, attributes: Mapping[str, Any]) -> Unary:
    """The kernels' function for an operator of one argument. Declines if they have none."""
    if op_type in _UNARY:
        return _UNARY[op_type](attributes)
    if op_type not in _PLAIN_UNARY:
        raise Decline
    return Unary(op_type.upper())


def lower_unary(builder: Builder, node: Node, function: Unary) -> None:
    x = node.reads[0]
    _require_exact_in_floats(builder, x)
    product = builder.pending(x, Product)
    if product and (extended := product.then(node, function)):
        builder.set(node.output, extended)
    else:
        operands = Operands(builder, node, [x])
        operands.finish(apply(function, *operands.terms))


@lowers(*_UNARY, *_PLAIN_UNARY)
@lowers("HardSwish", domain=DOMAIN)
def unary(builder: Builder, node: Node) -> None:
    lower_unary(builder, node, unary_of(node.op_type, node.attributes))


@lowers("Clip")
def clip(builder: Builder, node: Node) -> None:
    _require_exact_in_floats(builder, node.output)
    largest = float(np.finfo(builder.dtype(node.output)).max)
    low, high = (
        default if node.input(index) is None else scalar_of(node.input(index))
        for index, default in ((1, -largest), (2, largest))
    )
    if low is not None and high is not None and not math.isnan(low) and not math.isnan(high):
        lower_unary(builder, node, Unary("CLIP", low, high))
        return
    bounds = [
        reshaped(builder, builder.view(given), ()) if (given := node.input(index)) else default
        for index, default in ((1, -largest), (2, largest))
    ]
    operands = Operands(builder, node, node.reads[:1])
    operands.finish(apply("MIN", apply("MAX", operands.terms[0], bounds[0]), bounds[1]))


@lowers("Pow")
def power(builder: Builder, node: Node) -> None:
    exponent = scalar_of(node.inputs[1])
    if (
        exponent is None
        or node.output.shape != node.reads[0].shape
        or exponent != float(np.float32(exponent))
    ):
        raise Decline
    if exponent in _POWERS:
        _require_exact_in_floats(builder, node.output)
        operands = Operands(builder, node, node.reads[:1])
        operands.finish(_POWERS[exponent](*operands.terms))
    else:
        special = {2: Unary("SQUARE"), 0.5: Unary("SQRT"), -1: Unary("RECIPROCAL")}
        lower_unary(builder, node, special.get(exponent, Unary("POW", exponent)))


@lowers("Add", "Mul", "Sub", "Sum")
def into_epilogue(builder: Builder, node: Node) -> None:
    if len(node.reads) != 2:
        raise Decline
    a, b = node.reads
    for own, other in ((a, b),) if node.is_a("Sub") else ((b, a), (a, b)):
        product = builder.pending(own, Product)
        keeps_shape = product is not None and product.shape == node.output.shape
        if product and keeps_shape and (extended := _extended(builder, node, product, other)):
            builder.set(node.output, extended)
            return
    raise Decline


@lowers(*_FORMULAS)
def formula(builder: Builder, node: Node) -> None:
    _require_exact_in_floats(builder, *node.reads)
    if len(node.reads) > 3:
        raise Decline
    operands = Operands(builder, node, node.reads)
    operands.finish(_FORMULAS[node.op_type](*operands.terms))


@lowers("Cast", "CastLike")
def cast(builder: Builder, node: Node) -> None:
    source, target = builder.dtype(node.reads[0]), builder.dtype(node.output)
    if source not in READABLE or target not in (FLOAT, _HALF, BOOL):
        raise Decline
    operands = Operands(builder, node, node.reads[:1])
    (x,) = operands.terms
    operands.finish(apply("DIFFER", x, 0.0) if target == BOOL else x)


def _extended(builder: Builder, node: Node, product: Product, other: Value) -> Product | None:
    constant = other.constant
    if constant is not None and constant.size in (1, product.columns):
        numbers = product.per_column(constant.read())
        if numbers is not None and node.is_a("Mul"):
            return product.rescaled(node, numbers, None)
        if numbers is not None:
            return product.rescaled(node, None, -numbers if node.is_a("Sub") else numbers)
    takes_residual = node.is_a("Add", "Sum") and product.takes_residual
    return (
        product.plus(node, builder.view(other))
        if takes_residual and other.shape == product.shape
        else None
    )


def _require_exact_in_floats(builder: Builder, *values: Value) -> None:
    if any(builder.dtype(value) not in (FLOAT, _HALF, BOOL) for value in values):
        raise Decline
