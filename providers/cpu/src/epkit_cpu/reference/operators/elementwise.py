"""Arithmetic, comparisons and logic, applied to each element after broadcasting."""

import functools
from collections.abc import Callable

import numpy as np

from epkit_api.graph import Array, Node
from epkit_api.ops.semantics.number_formats import finite_range
from epkit_cpu.reference.common import error_function
from epkit_cpu.reference.registry import implements

_UFUNCS: dict[str, Callable[..., Array]] = {
    "Abs": np.absolute,
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Add": np.add,
    "And": np.logical_and,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "BitwiseAnd": np.bitwise_and,
    "BitwiseNot": np.invert,
    "BitwiseOr": np.bitwise_or,
    "BitwiseXor": np.bitwise_xor,
    "Ceil": np.ceil,
    "Cos": np.cos,
    "Cosh": np.cosh,
    "Equal": np.equal,
    "Exp": np.exp,
    "Expm1": np.expm1,
    "Floor": np.floor,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "IsNaN": np.isnan,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Log": np.log,
    "Log1p": np.log1p,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Or": np.logical_or,
    "Reciprocal": np.reciprocal,
    "Round": np.rint,
    "Sign": np.sign,
    "Sin": np.sin,
    "Sinh": np.sinh,
    "Sqrt": np.sqrt,
    "Sub": np.subtract,
    "Tan": np.tan,
    "Tanh": np.tanh,
    "Xor": np.logical_xor,
}
_FOLDS: dict[str, Callable[[Array, Array], Array]] = {
    "Max": np.maximum,
    "Min": np.minimum,
    "Sum": np.add,
}
# numpy 2 takes the first three shortcuts too. Exported GELUs cube, and pow is slow below 0.
_POWERS: dict[float, Callable[[Array], Array]] = {
    -1: np.reciprocal,
    0.5: np.sqrt,
    2: np.square,
    3: lambda x: x * x * x,
}


@implements(*_UFUNCS, widen=True)
def ufunc(node: Node, *operands: Array) -> Array:
    return _UFUNCS[node.op_type](*operands)


@implements(*_FOLDS, widen=True)
def fold(node: Node, *operands: Array) -> Array:
    return functools.reduce(_FOLDS[node.op_type], operands)


@implements("Mean", widen=True)
def mean(node: Node, *operands: Array) -> Array:
    return functools.reduce(np.add, operands) / len(operands)


@implements("Erf", widen=True)
def erf(node: Node, x: Array) -> Array:
    if x.dtype.kind != "f":  # opset 9 allows integers
        return error_function.erf(x.astype(np.float64)).astype(x.dtype)
    return error_function.erf(x)


@implements("IsInf", widen=True)
def is_inf(node: Node, x: Array) -> Array:
    wanted = np.where(
        np.signbit(x),
        bool(node.attributes["detect_negative"]),
        bool(node.attributes["detect_positive"]),
    )
    found: Array = np.isinf(x) & wanted
    return found


@implements("Div", widen=True)
def divide(node: Node, a: Array, b: Array) -> Array:
    if a.dtype.kind == "f":
        return a / b
    _check_divisor(a, b)
    return (a - np.fmod(a, b)) // b if a.dtype.kind == "i" else a // b


@implements("Mod", widen=True)
def mod(node: Node, a: Array, b: Array) -> Array:
    if a.dtype.kind != "f":
        _check_divisor(a, b)
    remainder: Array = np.fmod(a, b) if node.attributes["fmod"] else np.mod(a, b)
    return remainder


@implements("Pow", widen=True)
def power(node: Node, base: Array, exponent: Array) -> Array:
    if base.dtype.kind == "f":
        is_one = exponent.size == 1 and exponent.ndim <= base.ndim
        if is_one and (shortcut := _POWERS.get(exponent.item())):
            return shortcut(base)
        narrow = exponent.astype(base.dtype)
        # Rounding the exponent could change its parity, and so the sign of the result.
        exact = exponent.dtype == base.dtype or np.array_equal(narrow, exponent)
        result: Array = np.power(base, narrow) if exact else np.power(base, exponent, dtype="f8")
    elif exponent.dtype.kind == "f":
        whole = (exponent == np.floor(exponent)) & (np.abs(exponent) < 2**63)
        exactly = _integer_power(base, np.where(whole, exponent, 0).astype(np.int64))
        roughly = np.power(base, exponent, dtype=np.float64).astype(base.dtype)
        result = np.where(whole, exactly, roughly)
    else:
        result = _integer_power(base, exponent)
    return result.astype(base.dtype, copy=False)


@implements("BitShift")
def bit_shift(node: Node, x: Array, amount: Array) -> Array:
    # Unlike C, numpy defines negative and too large amounts, and does so as ONNX does.
    return x << amount if node.attributes["direction"] == "LEFT" else x >> amount


@implements("Where")
def where(node: Node, condition: Array, x: Array, y: Array) -> Array:
    return np.where(condition, x, y)


@implements("Clip")
def clip(node: Node, x: Array, low: Array | None = None, high: Array | None = None) -> Array:
    """A missing bound is the type's last finite number, so infinities are always clipped."""
    low, high = (
        np.array(limit, x.dtype) if bound is None else bound.reshape(()).astype(x.dtype)
        for bound, limit in zip((low, high), finite_range(x.dtype), strict=True)
    )
    clipped: Array = np.minimum(np.maximum(x, low), high)
    return clipped


def _check_divisor(a: Array, b: Array) -> None:
    if a.size and not b.all():
        raise ZeroDivisionError("integer division by zero")


def _integer_power(base: Array, exponent: Array) -> Array:
    """Exact, wrapping around like a product. A negative exponent truncates like a quotient."""
    inverted = exponent < 0
    if (inverted & (base == 0)).any():
        raise ZeroDivisionError("the integer 0 cannot be raised to a negative power")
    # The unsigned form of a negative exponent has its parity, which is all that 1 and -1 need.
    wrapped = np.power(base.astype(np.uint64), exponent.astype(np.uint64)).astype(base.dtype)
    return np.where(inverted & (np.abs(base) != 1), 0, wrapped)
