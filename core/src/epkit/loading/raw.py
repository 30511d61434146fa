"""How ONNX stores a tensor's elements as raw bytes."""

import math

import numpy as np

from epkit.loading.storage import Span
from epkit_api.graph import Array, DType
from epkit_api.storing import storable

_PACKED_BITS = {
    **dict.fromkeys(["int2", "uint2"], 2),
    **dict.fromkeys(["int4", "uint4", "float4_e2m1fn"], 4),
    **dict.fromkeys(["float6_e2m3fn", "float6_e3m2fn"], 6),
}


def packed_bits(dtype: DType) -> int | None:
    """The width of an element that takes less than a byte."""
    return _PACKED_BITS.get(dtype.type.__name__)


def stored_bytes(dtype: DType, count: int) -> int:
    """The length of the raw data of `count` elements."""
    return (count * (packed_bits(dtype) or 8 * dtype.itemsize) + 7) // 8


def is_stored_as_held(dtype: DType) -> bool:
    """Whether the raw bytes are the array, with nothing to decode."""
    return not packed_bits(dtype) and dtype.kind != "b"


def from_raw(raw: Array, dtype: DType, shape: tuple[int, ...]) -> Array:
    """The tensor whose raw data is this array of uint8, which has the right length."""
    if bits := packed_bits(dtype):
        raw = _unpacked(raw, bits, math.prod(shape))
    elif dtype.kind == "b":
        # Kernels may count on a true byte being 1.
        raw = raw != 0
    return raw.view(dtype).reshape(shape)


@storable
def from_span(span: Span, dtype: DType, shape: tuple[int, ...]) -> Array:
    return from_raw(span.storage.read(span.offset, span.length), dtype, shape)


def _unpacked(raw: Array, bits: int, count: int) -> Array:
    """One byte for each element of a stream that starts at the lowest bit."""
    group_bits = math.lcm(bits, 8)
    if spare := -len(raw) % (group_bits // 8):
        raw = np.pad(raw, (0, spare))
    groups = raw.reshape(-1, group_bits // 8)
    elements = np.empty((len(groups), group_bits // bits), np.uint8)
    for index in range(group_bits // bits):
        byte, shift = divmod(index * bits, 8)
        column = groups[:, byte] >> shift
        if shift + bits > 8:
            column |= groups[:, byte + 1] << (8 - shift)
        np.bitwise_and(column, (1 << bits) - 1, out=elements[:, index])
    return elements.reshape(-1)[:count]
