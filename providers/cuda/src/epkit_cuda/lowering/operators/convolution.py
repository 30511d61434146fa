"""Conv: through cuDNN, or as a matrix product with its windows laid out as a matrix."""

from collections.abc import Sequence
from dataclasses import replace

from epkit_api import Node
from epkit_api.dims import Dim, Shape, at_least, product, static
from epkit_api.graph import dtype_to_onnx
from epkit_api.ops.semantics.windows import Window, sliding_windows
from epkit_api.toolkit.views import View, channels_last
from epkit_cuda.lowering.builder import Builder
from epkit_cuda.lowering.chain import Apply, Chain, compute
from epkit_cuda.lowering.copies import aligned, padded, reshaped, zero
from epkit_cuda.lowering.elements import FLOAT
from epkit_cuda.lowering.grids import is_positive
from epkit_cuda.lowering.products import multiply
from epkit_cuda.lowering.registry import Decline, lowers
from epkit_cuda.lowering.windows import NO_AXIS
from epkit_cuda.plan.calls import Convolution


@lowers("Conv")
def convolve(builder: Builder, node: Node) -> None:
    dtype, shape = builder.float_type(*node.reads), builder.shape(node.output)
    x, filters = (builder.view(value) for value in node.reads[:2])
    if (sizes := static(filters.shape)) is None or 0 in sizes:
        raise Decline("its filters must have a fixed shape, and not be empty")
    groups = node.attributes["group"]
    x = replace(x, shape=(x.shape[0], sizes[1] * groups, *x.shape[2:]))
    windows = sliding_windows(node.attributes, x.shape[2:], sizes[2:])
    # Tensor cores want the channels last, and plain float32 arithmetic wants them first.
    is_last = dtype != FLOAT or builder.target.tf32
    is_pointwise = all(w._replace(size=1, dilation=1, output=1) == NO_AXIS for w in windows)
    if builder.target.cudnn and len(windows) <= 2 and not (is_pointwise and groups == 1):
        result = _with_cudnn(builder, x, filters, windows, groups, shape, is_last=is_last)
    elif is_last and groups == 1:
        result = _by_pixel(builder, _taps(builder, x, windows), filters, shape)
    else:
        result = _by_channel(builder, _taps(builder, x, windows), filters, groups, shape)
    if (given := node.input(2)) is None:
        builder.set(node.output, result)
    else:
        bias = reshaped(builder, builder.view(given), (shape[1], *[1] * len(windows)))
        builder.set(node.output, Chain((node,), shape, Apply("op::add", dtype, [result, bias])))


def _with_cudnn(
    builder: Builder,
    x: View,
    filters: View,
    windows: Sequence[Window],
    groups: int,
    shape: Shape,
    *,
    is_last: bool,
) -> View:
    if any(window.before != window.after for window in windows):
        x = _padded(builder, x, windows)
        sized = zip(windows, x.shape[2:], strict=True)
        windows = [window._replace(size=size, before=0, after=0) for window, size in sized]
    order = channels_last(x.rank) if is_last else None
    output = builder.new(shape, x.dtype, order)
    rows, columns = [NO_AXIS, *windows][-2:]
    call = Convolution[Dim](
        *(dtype_to_onnx(x.dtype), int(builder.target.tf32), int(is_last), groups),
        *(x.shape[0], x.shape[1], rows.size, columns.size),
        *(shape[1], rows.kernel, columns.kernel, rows.before, columns.before),
        *(rows.stride, columns.stride, rows.dilation, columns.dilation),
        *(rows.output, columns.output),
    )
    tensors = aligned(builder, x, order), aligned(builder, filters, order), output
    builder.call_library("convolution", is_positive(x.size * output.size), [*call, *tensors])
    pixels = product(x.shape[2:])
    if not at_least(pixels, 1).proved():  # cuDNN takes no empty input, though it may be padded
        compute(builder, zero(builder, x), output, 1 - is_positive(pixels))
    return output


def _padded(builder: Builder, x: View, windows: Sequence[Window]) -> View:
    amounts = [(0, 0), (0, 0), *((window.before, window.after) for window in windows)]
    return padded(builder, x, amounts, zero(builder, x))


def _taps(builder: Builder, x: View, windows: Sequence[Window]) -> View:
    """What each window reads, as a view of [images, channels, *kernel, *output]."""
    x = _padded(builder, x, windows)
    pitches = list(zip(windows, x.strides[2:], strict=True))
    within = [(window.kernel, pitch * window.dilation) for window, pitch in pitches]
    between = [(window.output, pitch * window.stride) for window, pitch in pitches]
    shape, strides = zip(*within, *between, strict=True)
    return replace(x, shape=x.shape[:2] + shape, strides=x.strides[:2] + strides)


def _by_channel(builder: Builder, taps: View, filters: View, groups: int, shape: Shape) -> View:
    depth, batch = product(filters.shape[1:]), (shape[0], groups)
    columns = reshaped(builder, taps, (*batch, depth, product(shape[2:])))
    weights = reshaped(builder, filters, (groups, shape[1] // groups, depth))
    return reshaped(builder, multiply(builder, weights, columns, batch), shape)


def _by_pixel(builder: Builder, taps: View, filters: View, shape: Shape) -> View:
    rank, depth = filters.rank, product(filters.shape[1:])
    pixels = taps.transposed((0, *range(rank, taps.rank), *range(2, rank), 1))
    rows = reshaped(builder, pixels, (shape[0] * product(shape[2:]), depth))
    weights = reshaped(builder, filters.transposed(channels_last(rank)), (shape[1], depth))
    result = multiply(builder, rows, weights.transposed((1, 0)), ())
    return View.dense(result.buffer, result.dtype, shape, channels_last(rank))
