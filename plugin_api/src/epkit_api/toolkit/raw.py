"""How ONNX stores a tensor's elements as raw bytes."""

import math

import numpy as np

from epkit_api.graph import Array, DType
from epkit_api.graph.elements import packed_bits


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


def to_raw(array: Array) -> Array:
    """The raw data of a tensor of numbers, as an array of uint8."""
    raw = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    if bits := packed_bits(array.dtype):
        return _packed(raw, bits)[: stored_bytes(array.dtype, array.size)]
    return raw


def _packed(elements: Array, bits: int) -> Array:
    """The inverse of `_unpacked`, in whole groups of bytes."""
    group_bits = math.lcm(bits, 8)
    elements = np.pad(elements & ((1 << bits) - 1), (0, -len(elements) % (group_bits // bits)))
    columns = elements.reshape(-1, group_bits // bits).T
    groups = np.zeros((columns.shape[1], group_bits // 8), np.uint8)
    for index, column in enumerate(columns):
        byte, shift = divmod(index * bits, 8)
        groups[:, byte] |= column << shift
        if shift + bits > 8:
            groups[:, byte + 1] |= column >> (8 - shift)
    return groups.reshape(-1)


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
