"""Whether a convolution suits Winograd's method, and in which form."""

import math
from collections.abc import Sequence
from typing import Any

from epkit_api.dims import Dim, minimum
from epkit_api.ops.semantics.windows import Window
from epkit_cpu.lowering.emitter import CpuEmitter

_SPAN = 2
"""Outputs along one axis of a patch. With more, each would see inputs outside its own window."""
_LONGEST_SEGMENT = 7
_SQUARE_KERNELS = (2, 3, 5)
_CHUNK_DEPTH = 64
_SLACK = 32
"""The most floats that the kernel adds to a pitch, to spread its rows over the cache."""
_BLOCK_PATCHES, _SHARING_BLOCK_PATCHES = 102, 48
"""A block is larger if it must pay for transforming the weights anew."""
_PATCHES_TO_SHARE, _MOST_SHARED_FLOATS = 384, 5 << 20
_INPUT_COST, _OUTPUT_COST = 6, 6
"""Of transforming one number, in multiply-adds."""


def winograd_arguments(
    builder: CpuEmitter, windows: Sequence[Window], pixels: Dim, depth: int, columns: int
) -> dict[str, Any] | None:
    """WinogradArgs without `conv`, or None if the direct sum is cheaper."""
    across, kernel = windows[-1], math.prod(window.kernel for window in windows)
    if len(windows) > 2 or not _has_transform(across) or depth < builder.library.lanes:
        return None
    is_square = len(windows) == 2 and _are_transformed_alike(*windows)
    segments = math.ceil(across.kernel / _LONGEST_SEGMENT)
    taps = math.ceil(across.kernel / segments)
    points = taps + across.stride
    positions, outputs = (points**2, _SPAN**2) if is_square else (points, _SPAN)
    terms = depth if is_square else depth * segments * kernel // across.kernel
    padded = math.ceil(columns / builder.library.lanes) * builder.library.lanes
    cost = positions * (terms * (padded + _INPUT_COST) + padded * _OUTPUT_COST)
    if cost >= outputs * kernel * depth * padded:
        return None
    width = min(padded, builder.library.panel_width)
    chunk = positions * (_CHUNK_DEPTH * width + _SLACK)
    all_chunks = chunk * math.ceil(padded / width) * math.ceil(terms / _CHUNK_DEPTH)
    has_many_patches = minimum(pixels // (outputs * _PATCHES_TO_SHARE), 1)
    shares = has_many_patches if all_chunks <= _MOST_SHARED_FLOATS else 0
    # Scratch is for each thread, so it must not grow with the batch: slices are cut by that growth.
    patches = _SHARING_BLOCK_PATCHES if shares == 1 else _BLOCK_PATCHES
    block = positions * (patches * (terms + _SLACK + width) + 2 * _SLACK)
    return {
        "is_square": int(is_square),
        "taps": taps,
        "block_patches": patches + shares * (_SHARING_BLOCK_PATCHES - patches),
        "chunk_depth": _CHUNK_DEPTH,
        "shares_weights": shares,
        "shared": builder.new((shares * all_chunks,)),
        "scratch": builder.scratch(block if shares == 1 else block + chunk),
    }


def _has_transform(window: Window) -> bool:
    if window.stride == 1:
        return window.kernel > 1
    return (window.kernel, window.stride, window.dilation) == (3, 2, 1)


def _are_transformed_alike(down: Window, across: Window) -> bool:
    is_same = (down.kernel, down.stride) == (across.kernel, across.stride)
    return is_same and down.kernel in _SQUARE_KERNELS and _has_transform(down)
