"""Choosing the kernel for a convolution. All but one work channels last."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from epkit_api import Constant
from epkit_api.dims import Dim, product, static
from epkit_api.lowering import (
    FLOAT,
    Convolution,
    Decline,
    Epilogue,
    Launch,
    Product,
    View,
    as_constant,
    dense,
    padded,
    reshaped,
    scalar,
    with_adjacent,
)
from epkit_api.ops.semantics.windows import Window
from epkit_api.toolkit.sharing import shared
from epkit_api.toolkit.support import record
from epkit_api.toolkit.views import channels_last
from epkit_cpu.lowering.emitter import CpuEmitter
from epkit_cpu.lowering.primitives.matmul import matrix_product
from epkit_cpu.lowering.primitives.packing import Panels, narrowest_panels
from epkit_cpu.lowering.primitives.windows import window_axes
from epkit_cpu.lowering.primitives.winograd import winograd_arguments
from epkit_cpu.packing import floats

_FEW_CHANNELS = 16
_PLANAR_WIDTH, _PLANAR_HEIGHT = 48, 8  # smaller images would leave tiles idle
_SUM_OF_LANES = 12  # what it costs, in multiply-adds


@record
class _Conv:
    x: View
    weights: View
    """[columns, depth, *kernel], where `columns` covers all groups and `depth` one."""
    windows: Sequence[Window]
    groups: int
    columns: int
    depth: int

    @property
    def taps(self) -> int:
        return math.prod(window.kernel for window in self.windows)

    @property
    def pixels(self) -> Dim:
        return self.x.shape[0] * product(window.output for window in self.windows)

    @property
    def operations(self) -> Dim:
        return 2 * self.pixels * self.columns * self.depth * self.taps


def convolve(builder: CpuEmitter, conv: Convolution) -> Product:
    x, filters, windows, groups = conv
    if x.dtype != FLOAT or len(windows) > 3:
        raise Decline("its convolutions are of float32, over at most three axes")
    columns, depth = static(filters.shape[:2]) or ()
    own = _Conv(x, filters, windows, groups, columns, depth)
    if _stays_planar(builder, own):
        return Product(builder.nodes, conv.shape, (0, 1, 2, 3), _planar(builder, own))
    launch = _launch(builder, own)
    return Product(builder.nodes, conv.shape, channels_last(x.rank), launch, takes_rows=True)


def _stays_planar(builder: CpuEmitter, conv: _Conv) -> bool:
    """Whether it is a filter of wide images that lie channels first, and are best left so.

    In the middle of a network, the next convolution is likely to need that change anyway.
    """
    x, constant = conv.x, builder.library.constant
    most, longest = constant("PLANAR_CHANNELS"), constant("PLANAR_KERNEL")
    if (
        x.rank != 4
        or x.strides[3] != 1
        or not 0 < conv.depth <= most
        or conv.columns > most * conv.groups
    ):
        return False
    down, across = conv.windows
    if any((w.stride, w.dilation) != (1, 1) or w.kernel > longest for w in conv.windows):
        return False
    estimate, is_known = builder.facts.estimate, isinstance(across.output, int)
    is_wide = estimate(across.output) >= _PLANAR_WIDTH and estimate(down.output) >= _PLANAR_HEIGHT
    return is_wide and (conv.columns <= most or (is_known and x.buffer.home != "arena"))


def _planar(builder: CpuEmitter, conv: _Conv) -> Launch:
    x, weights = conv.x, dense(builder, conv.weights)

    def launch(output: View, epilogue: Epilogue) -> None:
        builder.emit(
            "planar_conv",
            operations=conv.operations,
            input=x,
            weights=weights,
            output=output,
            images=x.shape[0],
            image_pitch=x.strides[0],
            channel_pitch=x.strides[1],
            groups=conv.groups,
            depth=conv.depth,
            columns=conv.columns // conv.groups,
            window=window_axes(x, conv.windows, 2),
            epilogue=builder.epilogue(epilogue),
        )

    return launch


def _launch(builder: CpuEmitter, conv: _Conv) -> Launch:
    """Prepare the operands. The launch takes its output as rows, one for each pixel."""
    constant = as_constant(conv.weights)
    if len(conv.windows) == 3 and _is_pointwise(conv.windows[0]):
        conv = _frame_by_frame(builder, conv)
    if constant and _has_narrow_groups(builder, conv):
        return _depthwise(builder, conv, constant)
    if constant and _is_thin(builder, conv):
        return _by_pixels(builder, "thin_conv", conv, Panels(_depth_last(builder, constant)))
    weights = _packed(builder, conv)
    if conv.groups == 1 and all(map(_is_pointwise, conv.windows)):
        order = channels_last(conv.x.rank)
        pixels = with_adjacent(builder, conv.x, order).transposed(order)
        rows = reshaped(builder, pixels, (conv.pixels, conv.depth))
        elements, widening = weights
        matrix = Panels(reshaped(builder, elements, elements.shape[1:]), widening)
        return matrix_product(builder, rows, matrix, (conv.pixels, conv.columns)).launch
    if conv.groups == 1 and 0 < conv.depth < _FEW_CHANNELS:
        return _by_pixels(builder, "conv", _with_long_taps(builder, conv), weights)
    if conv.groups == 1 and (
        fewer := winograd_arguments(builder, conv.windows, conv.pixels, conv.depth, conv.columns)
    ):
        return _by_pixels(builder, "winograd", conv, weights, fewer)
    return _by_pixels(builder, "conv", conv, weights)


def _frame_by_frame(builder: CpuEmitter, conv: _Conv) -> _Conv:
    """With the first spatial axis as a part of the batch, the kernels for images apply."""
    pixels = with_adjacent(builder, conv.x, channels_last(5)).transposed(channels_last(5))
    images, frames, *rest = pixels.shape
    x = reshaped(builder, pixels, (images * frames, *rest)).transposed((0, 3, 1, 2))
    return replace(conv, x=x, windows=conv.windows[1:])


def _has_narrow_groups(builder: CpuEmitter, conv: _Conv) -> bool:
    """Whether several whole groups fill a vector of outputs, and read no more than one."""
    columns, lanes = conv.columns // conv.groups, builder.library.lanes
    fits = 0 < conv.depth <= columns < lanes and lanes % columns == 0
    return fits and conv.groups > 1 and len(conv.windows) <= 2


def _is_pointwise(window: Window) -> bool:
    shifts = (window.kernel, window.stride, window.before) != (1, 1, 0)
    return not shifts and window.output == window.size


def _is_thin(builder: CpuEmitter, conv: _Conv) -> bool:
    """Whether vectors along the depth take fewer instructions than vectors across the columns."""
    lanes = builder.library.lanes
    along_depth = conv.columns * (conv.taps * math.ceil(conv.depth / lanes) + _SUM_OF_LANES)
    return (
        conv.groups == 1
        and conv.taps <= builder.library.constant("THIN_TAPS")
        and 2 * along_depth < conv.taps * conv.depth
    )


def _depth_last(builder: CpuEmitter, weights: Constant) -> View:
    columns, depth, *kernel = weights.shape
    return builder.packed(FLOAT, (columns, *kernel, depth), floats.depth_last, weights)


def _packed(builder: CpuEmitter, conv: _Conv) -> Panels:
    shape = (conv.groups, conv.columns // conv.groups, conv.depth * conv.taps)
    matrices = reshaped(builder, conv.weights, shape).transposed((0, 2, 1))
    return narrowest_panels(builder, matrices, conv.taps)


def _with_long_taps(builder: CpuEmitter, conv: _Conv) -> _Conv:
    """With the padding written out, a row of the kernel is one long tap."""
    *others, last = conv.windows
    if last.kernel == 1 or last.dilation > 1 or builder.facts.estimate(last.before) < 0:
        return conv
    order = channels_last(conv.x.rank)
    if (last.before, last.after) == (0, 0):
        x = dense(builder, conv.x, order)
    else:
        amounts = [*[(0, 0)] * (conv.x.rank - 1), (last.before, last.after)]
        x = padded(builder, conv.x, amounts, scalar(builder, 0, FLOAT), order)
    merged = last._replace(size=x.shape[-1], kernel=1, before=0, after=0)
    return replace(conv, x=x, windows=[*others, merged], depth=conv.depth * last.kernel)


def _by_pixels(
    builder: CpuEmitter,
    kernel: str,
    conv: _Conv,
    weights: Panels,
    more: Mapping[str, Any] | None = None,
) -> Launch:
    """A kernel that takes ConvArgs: by themselves, or beside `more`."""
    x, depth = with_adjacent(builder, conv.x, channels_last(conv.x.rank)), conv.depth
    zeros = conv.groups * depth

    def launch(output: View, epilogue: Epilogue) -> None:
        arguments = {
            "input": x,
            "packed": weights.elements,
            "widening": weights.widening,
            "output": output,
            "zeros": View.of(shared(("zeros", zeros), lambda: np.zeros(zeros, FLOAT))),
            "images": x.shape[0],
            "image_pitch": x.strides[0],
            "groups": conv.groups,
            "depth": depth,
            "columns": conv.columns // conv.groups,
            "output_stride": output.strides[0],
            "window": window_axes(x, conv.windows, 3),
            "epilogue": builder.epilogue(epilogue),
        }
        builder.emit(kernel, conv.operations, **{"conv": arguments, **more} if more else arguments)

    return launch


def _depthwise(builder: CpuEmitter, conv: _Conv, constant: Constant) -> Launch:
    channels = conv.columns
    x = with_adjacent(builder, conv.x, channels_last(conv.x.rank))
    shape = (conv.taps, conv.depth, builder.in_vectors(channels))
    weights = builder.packed(FLOAT, shape, floats.by_tap, constant)

    def launch(output: View, epilogue: Epilogue) -> None:
        builder.emit(
            "depthwise",
            operations=conv.operations,
            input=x,
            weights=weights,
            output=output,
            images=x.shape[0],
            image_pitch=x.strides[0],
            channels=channels,
            depth=conv.depth,
            columns=channels // conv.groups,
            output_stride=output.strides[0],
            window=window_axes(x, conv.windows, 2),
            epilogue=builder.epilogue(epilogue),
        )

    return launch
