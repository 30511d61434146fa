"""The formats whose codes each choose four or eight elements from a fixed codebook."""

import functools
import tomllib
from importlib import resources

import numpy as np

from epkit_api.graph import Array
from epkit_cpu.reference.gguf.fields import Decoder, cut, half, scaled, split_bits, typed


@functools.cache
def _codebooks() -> dict[str, Array]:
    text = resources.files(__package__).joinpath("codebooks.toml").read_text("utf-8")
    codebooks = {}
    for name, book in tomllib.loads(text).items():
        digits = np.array([list(map(int, row)) for row in book["rows"].split()])
        codebooks[name] = np.array(book["levels"], np.float32)[digits]
    return codebooks


def _rows(codebook: str, low: Array, high: Array | None = None) -> Array:
    """The rows at these indices, end to end. `high` holds the bits above the lowest eight."""
    indices = low if high is None else low | high.astype(np.uint16) << 8
    rows: Array = _codebooks()[codebook][indices]
    return rows.reshape(len(low), -1)


def _signed(values: Array, sign_bytes: Array) -> Array:
    return np.where(split_bits(sign_bytes, 1), -values, values)


def _with_parity(seven_bits: Array) -> Array:
    """Sign bytes whose top bit makes the number of minus signs even."""
    low = seven_bits.astype(np.uint8)
    parity = low ^ low >> 4
    parity ^= parity >> 2
    parity ^= parity >> 1
    return low | parity << 7


def _local_scales(scale: Array, local: Array, unit: float) -> Array:
    """Scales that are odd multiples of `unit` times the block's. The products are exact."""
    return half(scale) * (2 * local.astype(np.float32) + 1) * unit


def _iq2_xxs(blocks: Array) -> Array:
    scale, groups = cut(blocks, 2, 64)
    words = typed(groups, "<u4")
    indices, extras = split_bits(words[:, 0::2], 8), words[:, 1::2]
    values = _signed(_rows("iq2_xxs", indices), _with_parity(split_bits(extras, 7)))
    return scaled(_local_scales(scale, extras >> 28, 1 / 8), values)


def _iq2_xs(blocks: Array) -> Array:
    scale, codes, local = cut(blocks, 2, 64, 8)
    words = typed(codes, "<u2")
    values = _signed(_rows("iq2_xs", words & 511), _with_parity(words >> 9))
    return scaled(_local_scales(scale, split_bits(local, 4), 1 / 8), values)


def _iq2_s(blocks: Array) -> Array:
    scale, low, signs, high, local = cut(blocks, 2, 32, 32, 8, 8)
    values = _signed(_rows("iq2_s", low, split_bits(high, 2)), signs)
    return scaled(_local_scales(scale, split_bits(local, 4), 1 / 8), values)


def _iq3_xxs(blocks: Array) -> Array:
    scale, indices, extra_bytes = cut(blocks, 2, 64, 32)
    extras = typed(extra_bytes, "<u4")
    values = _signed(_rows("iq3_xxs", indices), _with_parity(split_bits(extras, 7)))
    return scaled(_local_scales(scale, extras >> 28, 1 / 4), values)


def _iq3_s(blocks: Array) -> Array:
    scale, low, high, signs, local = cut(blocks, 2, 64, 8, 32, 4)
    values = _signed(_rows("iq3_s", low, split_bits(high, 1)), signs)
    return scaled(_local_scales(scale, split_bits(local, 4), 1), values)


def _iq1_s(blocks: Array) -> Array:
    scale, low, extra_bytes = cut(blocks, 2, 32, 16)
    extras = typed(extra_bytes, "<u2")
    values = _shifted(_rows("iq1", low, split_bits(extras, 3, count=4)), extras >> 15)
    return scaled(_local_scales(scale, extras >> 12 & 7, 1), values)


def _iq1_m(blocks: Array) -> Array:
    """The block's scale is spread over the top four bits of the four words of local scales."""
    low, high, local_bytes = cut(blocks, 32, 16, 8)
    extras, words = split_bits(high, 4), typed(local_bytes, "<u2")
    nibbles = (words >> 12).astype(np.uint8)
    scale = nibbles[:, 0::2] | nibbles[:, 1::2] << 4
    values = _shifted(_rows("iq1", low, extras & 7), extras >> 3)
    return scaled(_local_scales(scale, split_bits(words, 3, count=4), 1), values)


def _shifted(values: Array, downwards: Array) -> Array:
    shifts = np.where(downwards, -0.125, 0.125).astype(np.float32)
    return values + shifts.repeat(values.shape[1] // shifts.shape[1], axis=1)


DECODERS: dict[str, Decoder] = {
    "gguf:iq1_m": _iq1_m,
    "gguf:iq1_s": _iq1_s,
    "gguf:iq2_s": _iq2_s,
    "gguf:iq2_xs": _iq2_xs,
    "gguf:iq2_xxs": _iq2_xxs,
    "gguf:iq3_s": _iq3_s,
    "gguf:iq3_xxs": _iq3_xxs,
}
