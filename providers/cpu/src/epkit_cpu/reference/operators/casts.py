"""Operators that change the element type."""

import math

import numpy as np

from epkit_api.graph import Array, DType, ElementType, Node, dtype_from_onnx, dtype_to_onnx
from epkit_api.ops.semantics.number_formats import bit_width, finite_range, is_integer
from epkit_cpu.reference.registry import implements

_E8M0_BIAS, _E8M0_NAN = 127, 255


@implements("Cast", "CastLike")
def cast(node: Node, x: Array, like: Array | None = None) -> Array:
    dtype = dtype_from_onnx(node.attributes["to"]) if like is None else like.dtype
    saturate, round_mode = bool(node.attributes["saturate"]), node.attributes["round_mode"]
    return convert(x, dtype, saturate=saturate, round_mode=round_mode)


@implements("BitCast")
def bit_cast(node: Node, x: Array) -> Array:
    dtype = dtype_from_onnx(node.attributes["to"])
    bits = bit_width(dtype)
    if bits != bit_width(x.dtype):
        raise TypeError(f"{x.dtype} and {dtype} must have the same number of bits")
    if bits < 8:  # one type may ignore the rest of its byte where another reads a sign there
        x = np.asarray(x.view(np.uint8) & (2**bits - 1))
    return x.view(dtype)


def convert(x: Array, dtype: DType, *, saturate: bool = True, round_mode: str = "up") -> Array:
    """`x` in another type, rounded once, by the rules of the newest Cast."""
    if x.dtype == dtype and (dtype.itemsize > 1 or dtype.kind in "biu"):
        return x
    x = _native(x, dtype)
    if dtype.hasobject:
        return _to_strings(x)
    if _is_native(dtype):
        return x.astype(dtype, copy=False)
    if is_integer(dtype):
        return x.astype(np.int64).astype(np.int8).astype(dtype)
    if dtype_to_onnx(dtype) == ElementType.FLOAT8E8M0:
        return _to_power_of_two(_to_float64_rounding_to_odd(x), saturate, round_mode)
    x = _to_float32_rounding_to_odd(x)
    # Types of under 8 bits have neither infinity nor NaN to overflow to.
    if bit_width(dtype) < 8 or (bit_width(dtype) == 8 and saturate):
        x = np.asarray(x.clip(*finite_range(dtype)))
    return x.astype(dtype)


def _is_native(dtype: DType) -> bool:
    return issubclass(dtype.type, np.number | np.bool_)


def _native(x: Array, target: DType) -> Array:
    """The same numbers in one of numpy's own types."""
    if x.dtype.hasobject:
        return _from_strings(x, target)
    if _is_native(x.dtype):
        return x
    return x.astype(np.int8 if is_integer(x.dtype) else np.float32)


# Narrowing in steps would round twice, and a value just off a tie could land on it. Rounding to
# odd in the earlier steps keeps it off, so the last step gives the correctly rounded result.
def _to_float64_rounding_to_odd(x: Array) -> Array:
    if x.dtype.kind in "iu" and x.itemsize == 8:
        excess = x & x.dtype.type(0x7FF)
        sticky = np.where(excess != 0, (x - excess) | x.dtype.type(0x800), x)
        x = np.where(np.abs(x.astype(np.float64)) >= 2**53, sticky, x)
    return x.astype(np.float64, copy=False)


def _to_float32_rounding_to_odd(x: Array) -> Array:
    if np.can_cast(x.dtype, np.float32):
        return x.astype(np.float32, copy=False)
    wide = _to_float64_rounding_to_odd(x)
    nearest = wide.astype(np.float32)
    other = np.nextafter(nearest, np.where(wide > nearest, np.inf, -np.inf).astype(np.float32))
    return np.where((nearest == wide) | (nearest.view(np.uint32) % 2 == 1), nearest, other)


def _to_power_of_two(x: Array, saturate: bool, round_mode: str) -> Array:
    """float8e8m0, which is an exponent and nothing else. The sign is dropped."""
    magnitude = np.abs(x)
    in_range = magnitude.clip(2.0**-_E8M0_BIAS, 2.0**_E8M0_BIAS)
    fraction, exponent = np.frexp(in_range)  # the fraction is from 1/2 up to 1
    goes_up = {"up": fraction > 0.5, "down": False, "nearest": fraction >= 0.75}[round_mode]
    invalid = np.isnan(magnitude) if saturate else magnitude != in_range
    codes = np.where(invalid, _E8M0_NAN, exponent - 1 + goes_up + _E8M0_BIAS)
    return codes.astype(np.uint8).view(dtype_from_onnx(ElementType.FLOAT8E8M0))


def _from_strings(x: Array, target: DType) -> Array:
    if is_integer(target):
        return np.fromiter(map(_parse_integer, x.flat), np.uint64, x.size).reshape(x.shape)
    return x.astype(np.float64)


def _parse_integer(text: str) -> int:
    """The low 64 bits of the number's whole part."""
    import decimal

    if not math.isfinite(float(text)):
        raise ValueError(f"the string {text!r} does not fit an integer")
    return int(decimal.Decimal(text)) % 2**64


def _to_strings(x: Array) -> Array:
    if x.dtype.kind != "f":
        return (x.astype(np.uint8) if x.dtype.kind == "b" else x).astype(str).astype(object)
    numbers = x.astype(np.promote_types(x.dtype, np.float32))
    return np.fromiter(map(_spell, numbers.flat), object, x.size).reshape(x.shape)


def _spell(number: np.float32 | np.float64) -> str:
    """The fewest digits that read back as the same number, with no exponent."""
    text = np.format_float_positional(number, trim="-")
    return {"nan": "NaN", "inf": "INF", "-inf": "-INF"}.get(text, text)
