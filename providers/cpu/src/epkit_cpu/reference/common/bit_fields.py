"""Weights that are stored several to a byte."""

import functools

import numpy as np

from epkit_api.graph import Array


def unpack(packed: Array, bits: int) -> Array:
    """The unsigned fields of each byte, lowest first, along the last axis and in float32."""
    fields = _fields_of_every_byte(bits).take(packed, 0)
    return fields.reshape(*packed.shape[:-1], packed.shape[-1] * (8 // bits))


def dequantize_rows(packed: Array, bits: int, scales: Array, zeros: Array | None) -> Array:
    """Rows of whole blocks. The scales and the unpacked zero points are (rows, blocks)."""
    levels = unpack(packed, bits)
    by_block = levels.reshape(*scales.shape, levels.shape[1] // (scales.shape[1] or 1))
    by_block -= 2 ** (bits - 1) if zeros is None else zeros[:, :, None]
    by_block *= scales[:, :, None]
    return levels


@functools.cache
def _fields_of_every_byte(bits: int) -> Array:
    shifted: Array = np.arange(256)[:, None] >> np.arange(0, 8, bits)
    return np.asarray(shifted % 2**bits, np.float32)
