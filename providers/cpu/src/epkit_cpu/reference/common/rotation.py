"""The rotation by position that rotary embeddings apply to each head."""

import numpy as np

from epkit_api.graph import Array


def angles_at(positions: Array, cos: Array, sin: Array) -> tuple[Array, Array]:
    """The rows of both tables for each position."""
    outside = positions[(positions < 0) | (positions >= len(cos))]
    if outside.size:
        raise IndexError(f"position {outside[0]} is outside cos_cache, which has {len(cos)} rows")
    return cos[positions], sin[positions]


def rotate(x: Array, cos: Array, sin: Array, *, interleaved: bool) -> Array:
    """Turn pairs of the leading elements of (batch, heads, sequence, size), one for each angle.

    The cosines and sines broadcast to (batch, sequence, pairs).
    """
    pairs = cos.shape[-1]
    if interleaved:
        left, right = slice(0, 2 * pairs, 2), slice(1, 2 * pairs, 2)
    else:
        left, right = slice(0, pairs), slice(pairs, 2 * pairs)
    dtype = np.float64 if x.dtype == np.float64 else np.float32
    cos, sin = cos[:, None].astype(dtype, copy=False), sin[:, None].astype(dtype, copy=False)
    a, b = x[..., left].astype(dtype, copy=False), x[..., right].astype(dtype, copy=False)
    result = x.copy(order="K")
    result[..., left] = a * cos - b * sin
    result[..., right] = a * sin + b * cos
    return result
