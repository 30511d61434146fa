"""Sliding windows as kernels take them."""

from collections.abc import Sequence
from typing import Any

from epkit_api.dims import at_least
from epkit_api.lowering import NO_AXIS, Decline, View
from epkit_api.ops.semantics.windows import Window
from epkit_cpu.lowering.emitter import CpuEmitter


def window_axes(x: View, windows: Sequence[Window], rank: int) -> list[dict[str, Any]]:
    """WindowAxis arguments for [batch, channels, ...], padded in front to `rank` axes."""
    axes = [(NO_AXIS, 0)] * (rank - len(windows)) + list(zip(windows, x.strides[2:], strict=True))
    return [{**window._asdict(), "pitch": pitch} for window, pitch in axes]


def require_filled(builder: CpuEmitter, windows: Sequence[Window]) -> None:
    for w in windows:
        limits = [(w.kernel - 1, w.before), (w.kernel - 1, w.after), (w.size, 1)]
        is_spaced = w.dilation > 1 and (w.before, w.after) != (0, 0)
        if is_spaced or not builder.assumes(*(at_least(a, b) for a, b in limits)):
            raise Decline("it takes no window that may hold only padding")
