"""Conv, channels last."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from epkit_api import Array, Constant, Node
from epkit_api.dims import product
from epkit_api.ops.windows import Window, sliding_windows
from epkit_cpu.lowering.builder import FLOAT, Builder
from epkit_cpu.lowering.copies import dense, padded, reshaped, with_adjacent
from epkit_cpu.lowering.epilogue import Launch, Product
from epkit_cpu.lowering.operators.matmul import matrix_product
from epkit_cpu.lowering.packing import packed
from epkit_cpu.lowering.registry import Decline, lowers
from epkit_cpu.lowering.weights import shared
from epkit_cpu.lowering.windows import window_axes
from epkit_cpu.plan.memory import aligned_empty
from epkit_cpu.plan.view import View, channels_last

_FEW_CHANNELS = 16


@lowers("Conv")
def conv(builder: Builder, node: Node) -> None:
    x, weights, bias = node.reads[0], node.reads[1], node.input(2)
    builder.require_floats(x, weights, bias)
    shape, layout = builder.shape(node.output), weights.static_shape
    if layout is None or 0 in layout or len(shape) > 5:
        raise Decline
    channels, depth, *kernel = layout
    windows = sliding_windows(node.attributes, builder.shape(x)[2:], kernel)
    if (
        weights.constant
        and depth == 1
        and node.attributes["group"] == channels > 1
        and len(kernel) <= 2
    ):
        launch = _depthwise(builder, builder.view(x), weights.constant, windows)
    else:
        launch = _general(builder, node, windows, channels, depth)
    result = Product((node,), shape, channels_last(len(shape)), launch)
    if bias is not None:
        numbers = bias.constant.read() if bias.constant else dense(builder, builder.view(bias))
        result = replace(result, bias=numbers)
    builder.set(node.output, result)


def _general(
    builder: Builder, node: Node, windows: list[Window], channels: int, depth: int
) -> Launch:
    x, groups = builder.view(node.reads[0]), node.attributes["group"]
    order, taps = channels_last(x.rank), math.prod(window.kernel for window in windows)
    pixels = x.shape[0] * product(window.output for window in windows)
    operations = 2 * pixels * channels * depth * taps

    def arrange(view: View) -> View:
        return reshaped(builder, view, (groups, channels // groups, depth * taps)).transposed(
            (0, 2, 1)
        )

    weights = packed(builder, node.reads[1], arrange, ("conv", groups), taps)
    if groups == 1 and all(w == Window(w.size, 1, 1, w.dilation, 0, 0, w.size) for w in windows):
        rows = reshaped(
            builder, with_adjacent(builder, x, order).transposed(order), (pixels, depth)
        )
        matrix = reshaped(builder, weights, weights.shape[1:])
        return matrix_product(builder, node, rows, matrix, (pixels, channels)).launch
    last = windows[-1]
    if groups == 1 and last.kernel > 1 and last.dilation == 1 and depth < _FEW_CHANNELS:
        # With the padding written out, a row of the kernel is one long tap.
        amounts = [*[(0, 0)] * (x.rank - 1), (last.before, last.after)]
        is_padded = amounts[-1] != (0, 0)
        x = (
            padded(builder, x, amounts, View.of(np.zeros((), FLOAT)), order)
            if is_padded
            else dense(builder, x, order)
        )
        windows = [*windows[:-1], last._replace(size=x.shape[-1], kernel=1, before=0, after=0)]
        depth *= last.kernel
    x = with_adjacent(builder, x, order)

    def launch(output: View, epilogue: Mapping[str, Any]) -> None:
        builder.emit(
            "conv",
            operations=operations,
            input=x,
            packed=weights,
            output=output,
            zeros=View.of(shared(("zeros", depth), lambda: np.zeros(depth, FLOAT))),
            images=x.shape[0],
            image_pitch=x.strides[0],
            groups=groups,
            depth=depth,
            columns=channels // groups,
            output_stride=channels,
            window=window_axes(x, windows, 3),
            epilogue=epilogue,
        )

    return launch


def _depthwise(builder: Builder, x: View, weights: Constant, windows: list[Window]) -> Launch:
    channels, taps, lanes = weights.shape[0], math.prod(weights.shape[1:]), builder.library.lanes
    x = with_adjacent(builder, x, channels_last(x.rank))

    def by_tap() -> Array:
        array = aligned_empty((taps, channels + -channels % lanes), FLOAT)
        array[:, :channels], array[:, channels:] = weights.read().reshape(channels, taps).T, 0
        return array

    def launch(output: View, epilogue: Mapping[str, Any]) -> None:
        builder.emit(
            "depthwise",
            operations=2 * output.size * taps,
            input=x,
            weights=View.of(shared((weights.key, "depthwise", lanes), by_tap)),
            output=output,
            images=x.shape[0],
            image_pitch=x.strides[0],
            channels=channels,
            output_stride=channels,
            window=window_axes(x, windows, 2),
            epilogue=epilogue,
        )

    return launch
