"""Whether an 8-bit convolution suits Winograd's method, and what room that needs."""

from collections.abc import Sequence
from typing import Any

from epkit_api.dims import Dim, ceil_divide, minimum, product
from epkit_api.ops.semantics.windows import Window
from epkit_cpu.lowering.emitter import CpuEmitter

_PATCH_SIDE = 4
_VNNI_HANDICAP, _VNNI_VECTORS = 1.6, 4


def winograd_scratch(
    builder: CpuEmitter, images: Dim, windows: Sequence[Window], depth: int, columns: int
) -> dict[str, Any] | None:
    """None if the direct sum is cheaper. With sizes that vary, the kernel decides at each run."""
    library, constant = builder.library, builder.library.constant
    is_square = [(w.kernel, w.stride, w.dilation) for w in windows] == [(3, 1, 1)] * 2
    if not is_square or columns < library.lanes:
        return None
    pixels = images * product(window.output for window in windows)
    patches = images * product(ceil_divide(window.output, _PATCH_SIDE) for window in windows)
    block = constant("INTEGER_BLOCK_PATCHES")
    cost = patches * constant("INTEGER_PATCH_COST")
    cost += ceil_divide(patches, block) * constant("INTEGER_BLOCK_COST")
    if isinstance(cost, int) and isinstance(pixels, int) and cost >= pixels:
        return None
    if library.integers.has_dot_product and not _beats_vnni(builder, cost, pixels, depth, columns):
        return None
    each = constant("INTEGER_PATCH_WORDS") + depth * constant("INTEGER_CHANNEL_WORDS")
    return builder.scratch(constant("INTEGER_BLOCK_WORDS") + minimum(patches, block) * each)


def _beats_vnni(builder: CpuEmitter, cost: Dim, pixels: Dim, depth: int, columns: int) -> bool:
    """Its products are of 16 bits, at half the rate of bytes. Arm has no such dot product."""
    library = builder.library
    is_wide = min(depth, columns) >= _VNNI_VECTORS * library.lanes
    if not (is_wide and isinstance(cost, int) and isinstance(pixels, int)):
        return False
    return library.integers.operand_dtype == "uint8" and _VNNI_HANDICAP * cost < pixels
