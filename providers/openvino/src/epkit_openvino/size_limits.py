"""The sizes that OpenVINO cannot be given.

On an empty tensor, or a window longer than its input, most of its kernels give the wrong shape,
leave their result unwritten, or crash the process.
"""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from epkit_api import Node
from epkit_api.dims import Dim, bounds, ceil_divide, product, static
from epkit_api.ops.semantics.windows import sliding_windows
from epkit_openvino.rewrites.movement import uneven_length
from epkit_openvino.rewrites.pooling import POOLS, rounding_down

_Limit: TypeAlias = tuple[Dim, str]

_EMPTY = "OpenVINO is unreliable on empty tensors"
_EXACT_IN_FLOAT32 = 2**23

_TAKING_EMPTY = frozenset(
    "Cast Concat Gather Identity NonZero Shape Slice Split Transpose Unsqueeze".split()
)
"""What a decoder does with its cache, which is empty at the first step."""

_CONVOLUTIONS = ("Conv", "ConvInteger", "DeformConv", "FusedConv")


def limits_of(node: Node) -> Iterator[_Limit]:
    """Numbers that must be positive for OpenVINO to run the node, each with the reason."""
    if node.op_type in POOLS:
        yield from _window_limits(rounding_down(node), node.attributes["kernel_shape"])
    elif node.op_type in _CONVOLUTIONS and (filters := node.reads[1].static_shape):
        yield from _window_limits(node, filters[2:])
    elif node.is_a("Pad") and node.attributes["mode"] == "reflect":
        yield from _reflection_limits(node)
    elif (length := uneven_length(node)) is not None:
        yield _EXACT_IN_FLOAT32 - length, "OpenVINO cannot divide so long an axis exactly"
        others = (len(node.outputs) - 1) * ceil_divide(length, len(node.outputs))
        yield length - others + 1, "OpenVINO does not check that the axis is long enough"
    elif node.is_a("Compress") and (flags := node.reads[1].shape):
        shape, axis = node.reads[0].shape or (), node.attributes.get("axis")
        length = product(shape) if axis is None else shape[axis]
        yield length - flags[0] + 1, "OpenVINO does not check a condition longer than the axis"
    if node.op_type not in _TAKING_EMPTY:
        # A constant that is empty stands for an omitted input.
        data = [value for value in node.reads[1:] if value.constant is None]
        for value in (*node.reads[:1], *data, *node.writes):
            yield from ((dim, _EMPTY) for dim in value.shape or ())


def why_never_fitting(node: Node) -> str | None:
    if any(0 in (value.shape or ()) for value in node.reads[:1] + node.writes):
        return _EMPTY
    return next((reason for dim, reason in limits_of(node) if bounds(dim)[1] < 1), None)


def _window_limits(node: Node, kernel: Sequence[int]) -> Iterator[_Limit]:
    windows = sliding_windows(node.attributes, (node.reads[0].shape or ())[2:], kernel)
    if node.op_type in _CONVOLUTIONS and len(windows) > 1:
        rows, columns = windows[-2:]
        if rows.stride == 1 and columns.stride > 1 and rows.kernel > 1:
            yield columns.output - 1, "OpenVINO may misread the rows of a single strided column"
    for window in windows:
        padded = window.before + window.size + window.after
        yield padded - window.span + 1, "OpenVINO is unreliable on a window longer than its input"
        if node.op_type in POOLS and window.kernel > 1:
            yield window.size - window.dilation + 1, "OpenVINO is unreliable on a window of padding"


def _reflection_limits(node: Node) -> Iterator[_Limit]:
    shape, axes = node.reads[0].shape or (), node.input(3)
    padded = static(axes.contents or ()) if axes else range(len(shape))
    for axis, amount in zip([*(padded or ())] * 2, node.reads[1].contents or (), strict=False):
        yield shape[axis] - amount, "OpenVINO reflects an axis only once"
