"""Whether a convolution suits Winograd's method, and in which form."""

import math
from collections.abc import Sequence
from typing import Any

from epkit_api.ops.semantics.windows import Window
from epkit_cpu.lowering.emitter import CpuEmitter

_SPAN = 4
"""Outputs along one axis of a patch."""
_LONGEST_SEGMENT = 5
_CHUNK_DEPTH = 128
_BLOCK_FLOATS = 128 * 1024
"""Of transformed inputs and products, which should stay in the second cache."""
_FEWEST_PATCHES, _MOST_PATCHES = 48, 96
"""In a block. Each block transforms the weights anew."""
_INPUT_COST, _OUTPUT_COST = 16, 16
"""Of transforming one number, in multiply-adds."""


def winograd_arguments(
    builder: CpuEmitter, windows: Sequence[Window], depth: int, columns: int
) -> dict[str, Any] | None:
    """WinogradArgs without `conv`, or None if the direct sum is cheaper."""
    across, kernel = windows[-1], math.prod(window.kernel for window in windows)
    if len(windows) > 2 or across.stride > 1 or across.kernel == 1 or depth < builder.library.lanes:
        return None
    is_square = [(window.kernel, window.stride) for window in windows] == [(3, 1)] * 2
    segments = math.ceil(across.kernel / _LONGEST_SEGMENT)
    taps = math.ceil(across.kernel / segments)
    points = taps + _SPAN - 1
    positions, outputs = (points**2, _SPAN**2) if is_square else (points, _SPAN)
    terms = depth if is_square else depth * segments * kernel // across.kernel
    padded = math.ceil(columns / builder.library.lanes) * builder.library.lanes
    cost = positions * (terms * (padded + _INPUT_COST) + padded * _OUTPUT_COST)
    if cost >= outputs * kernel * depth * padded:
        return None
    width = min(padded, builder.library.panel_width)
    patches = _BLOCK_FLOATS // (positions * (width + terms))
    patches = min(max(patches, _FEWEST_PATCHES), _MOST_PATCHES)
    patches -= patches % builder.library.tile_rows
    floats = points * (_CHUNK_DEPTH * width + 32) + positions * (patches * (width + terms) + 64)
    return {
        "is_square": int(is_square),
        "taps": taps,
        "block_patches": patches,
        "chunk_depth": _CHUNK_DEPTH,
        "scratch": builder.scratch(floats),
    }
