"""Sliding windows as kernels take them."""

from collections.abc import Sequence
from typing import Any

from epkit_api.ops.semantics.windows import Window
from epkit_api.toolkit.views import View

_UNIT = Window(size=1, kernel=1, stride=1, dilation=1, before=0, after=0, output=1)


def window_axes(x: View, windows: Sequence[Window], rank: int) -> list[dict[str, Any]]:
    """WindowAxis arguments for [batch, channels, ...], padded in front to `rank` axes."""
    axes = [(_UNIT, 0)] * (rank - len(windows)) + list(zip(windows, x.strides[2:], strict=True))
    return [{**window._asdict(), "pitch": pitch} for window, pitch in axes]
