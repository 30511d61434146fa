"""Elementwise functions in terms of simpler ones, for an emitter that lacks them."""

import math
from collections.abc import Callable
from typing import Protocol, TypeAlias

import numpy as np

from epkit_api.graph import DType
from epkit_api.lowering.terms import Term


class Applier(Protocol):
    def __call__(self, function: str, *operands: Term, dtype: DType | None = None) -> Term: ...


Formula: TypeAlias = Callable[..., Term]
"""It takes an Applier, and then the function's operands."""


def _below_zero(f: Applier, x: Term, there: Term) -> Term:
    return f("Where", f("Less", x, 0.0), there, x)


def _gelu_tanh(f: Applier, x: Term) -> Term:
    cubic = f("Mul", x, f("Add", f("Mul", f("Square", x), 0.044715), 1.0))
    return f("Mul", x, f("Sigmoid", f("Mul", cubic, math.sqrt(8 / math.pi))))


def _is_infinite(f: Applier, x: Term, negative: float, positive: float) -> Term:
    ends = -math.inf if negative else math.nan, math.inf if positive else math.nan
    return f("Or", *(f("Equal", x, end) for end in ends))


def saturated(f: Applier, x: Term, dtype: DType) -> Term:
    low, high = float(np.iinfo(dtype).min), float(np.iinfo(dtype).max)
    held = f("Min", f("Where", f("Less", low, x), x, low), high)
    return f("Cast", f("Round", held), dtype=dtype)


OF_ANY_TYPE: dict[str, Formula] = {
    "Clip": lambda f, x, low, high: f("Min", f("Max", x, low), high),
    "Square": lambda f, x: f("Mul", x, x),
}
OF_FLOATS: dict[str, Formula] = {
    **OF_ANY_TYPE,
    "Celu": lambda f, x, alpha: _below_zero(f, x, f("Elu", f("Div", x, alpha), alpha)),
    "Elu": lambda f, x, alpha: _below_zero(f, x, f("Mul", f("Expm1", x), alpha)),
    "Gelu": lambda f, x: f(
        "Mul", f("Mul", x, 0.5), f("Add", f("Erf", f("Mul", x, math.sqrt(0.5))), 1.0)
    ),
    "GeluTanh": _gelu_tanh,
    "HardSigmoid": lambda f, x, a, b: f("Clip", f("Add", f("Mul", x, a), b), 0.0, 1.0),
    "HardSwish": lambda f, x, a, b: f("Mul", x, f("HardSigmoid", x, a, b)),
    "IsInf": _is_infinite,
    "IsNaN": lambda f, x: f("NotEqual", x, x),
    "LeakyRelu": lambda f, x, alpha: f("PRelu", x, alpha),
    "Mish": lambda f, x: f("Mul", x, f("Tanh", f("Softplus", x))),
    "PRelu": lambda f, x, slope: _below_zero(f, x, f("Mul", x, slope)),
    "Reciprocal": lambda f, x: f("Div", 1.0, x),
    "Relu": lambda f, x: f("Max", x, 0.0),
    "Selu": lambda f, x, alpha, gamma: f("Mul", f("Elu", x, alpha), gamma),
    "Sigmoid": lambda f, x: f("Reciprocal", f("Add", f("Exp", f("Neg", x)), 1.0)),
    "Softsign": lambda f, x: f("Div", x, f("Add", f("Abs", x), 1.0)),
    "Swish": lambda f, x, alpha: f("Mul", x, f("Sigmoid", f("Mul", x, alpha))),
    "ThresholdedRelu": lambda f, x, alpha: f("Where", f("Less", alpha, x), x, 0.0),
}
