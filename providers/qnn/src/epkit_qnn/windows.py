"""The windows of convolutions and pools: those that the library gets wrong, and a plain form."""

from dataclasses import replace
from typing import NamedTuple

from epkit_api import Graph, Node
from epkit_api.dims import Facts, static
from epkit_api.ops.semantics.windows import (
    pooling_windows,
    sliding_windows,
    transposed_windows,
)

WINDOWED = ("AveragePool", "Conv", "ConvTranspose", "LpPool", "MaxPool")

_ROW_PIECES = 8
_CHANNEL_BLOCK = 32


class _Axis(NamedTuple):
    """A `Window` whose sizes are all numbers."""

    size: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    output: int

    @property
    def reach_past_end(self) -> int:
        """How far the last window reaches past the input. Negative if it stops short."""
        last_start = (self.output - 1) * self.stride - self.before
        return last_start + (self.kernel - 1) * self.dilation + 1 - self.size


def with_plain_padding(node: Node) -> Node:
    """The plugin's own arithmetic for `auto_pad` wraps around where a stride skips the end."""
    windows, attributes = _axes_of(node), {**node.attributes, "auto_pad": "NOTSET"}
    if node.is_a("ConvTranspose"):
        attributes |= {"output_shape": None, "output_padding": None}
        ends = [w.after for w in windows]
    else:
        ends = [max(w.after, w.reach_past_end) for w in windows]
    if "ceil_mode" in attributes:
        attributes["ceil_mode"] = 0
    attributes["pads"] = (*(w.before for w in windows), *ends)
    return replace(node, attributes={k: v for k, v in attributes.items() if v is not None})


def why_unfit_average(node: Node, graph: Graph) -> str | None:
    """It is right with no padding, and with a window of 3 x 3 that is padded by 1."""
    windows = _axes_of(node)
    is_centred = len(windows) == 2 and all(
        (w.before, w.kernel, w.after) == (1, 3, 1) and w.size > 3 > w.stride for w in windows
    )
    is_padded = any(w.before or w.after for w in windows)
    if (is_padded and not is_centred) or any(w.reach_past_end > w.after for w in windows):
        return "QNN crashes on, or miscomputes, an average whose window is padded like this"
    if is_padded and _channels(node) < _CHANNEL_BLOCK:
        return "QNN miscomputes a padded average of few channels"
    overlapping = [w.kernel for w in windows if w.stride < w.kernel and w.output != 1]
    if 2 in overlapping or (_channels(node) == 1 and overlapping):
        return "QNN miscomputes overlapping averages of two, or of one channel"
    return None


def why_unfit_maximum(node: Node, graph: Graph) -> str | None:
    last = _axes_of(node)[-1]
    if last.kernel < last.stride or (last.stride > 1 and last.before and last.kernel % 2 == 0):
        return "QNN crashes on, or miscomputes, a stride with gaps, or with a padded even window"
    return None


def why_unfit_convolution(node: Node, graph: Graph) -> str | None:
    windows, maps = _axes_of(node), _channels(node)
    last = windows[-1]
    is_strided = any(w.stride > 1 for w in windows)
    is_plain = not is_strided and not any(w.before or w.after for w in windows)
    if 1 in (last.size, last.output) and (last.stride > 1 or (maps == 1 and not is_plain)):
        return "QNN miscomputes a width of 1 with a stride, or with one channel and padding"
    if _is_depthwise(node) and any(w.stride > (2 if w.kernel > 2 else 1) for w in windows):
        return "QNN miscomputes a depthwise stride, unless it is 2 and the kernel is longer"
    is_short_row = all(w.size == 1 for w in windows[:-1]) and last.size <= _ROW_PIECES * last.after
    if last.dilation > 1 and (is_short_row or last.output == 1):
        return "QNN miscomputes a dilated row that is short"
    if is_strided and any(w.dilation > 1 for w in windows) and node.attributes["group"] > 1:
        return "QNN cannot compile every grouped convolution with both a stride and a dilation"
    return None


def why_unfit_transposed(node: Node, graph: Graph) -> str | None:
    windows = _axes_of(node)
    if any(window.after < 0 for window in windows):
        return "QNN miscomputes the part of the output that no input reaches"
    if _is_depthwise(node) and any(w.stride > 1 and w.kernel > 4 for w in windows):
        return "QNN miscomputes a depthwise stride with a kernel longer than 4"
    return None


def _channels(node: Node) -> int:
    return (node.output.static_shape or ())[1]


def _is_depthwise(node: Node) -> bool:
    return bool(node.attributes["group"] == _channels(node) == (node.reads[0].shape or ())[1])


def _axes_of(node: Node) -> list[_Axis]:
    sizes = (node.reads[0].static_shape or ())[2:]
    if node.is_a("Conv", "ConvTranspose"):
        lay_out = sliding_windows if node.is_a("Conv") else transposed_windows
        windows = lay_out(node.attributes, sizes, (node.reads[1].static_shape or ())[2:])
    else:
        windows = pooling_windows(node.attributes, sizes, Facts(assuming=False))
    return [_Axis(*static(window) or ()) for window in windows]
