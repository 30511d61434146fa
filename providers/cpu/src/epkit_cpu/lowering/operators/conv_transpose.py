"""ConvTranspose, as plain convolutions.

The outputs at one remainder of the stride, a phase, use only some of the taps, and no zeros need be
multiplied. Neighboring phases that read the same inputs become columns of one convolution.
"""

import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from epkit_api import Array, Constant, Node, Value
from epkit_api.dims import Dim, Shape, ceil_divide, maximum, product
from epkit_api.ops.semantics.windows import Window, transposed_windows
from epkit_api.toolkit.views import View, channels_last
from epkit_cpu.lowering.builder import FLOAT, Builder
from epkit_cpu.lowering.convolving import Convolution, convolver
from epkit_cpu.lowering.copies import copy, dense, reshaped, with_adjacent
from epkit_cpu.lowering.epilogue import Launch, Product
from epkit_cpu.lowering.operators.convolution import with_bias
from epkit_cpu.lowering.placement import from_rows
from epkit_cpu.lowering.registry import Decline, lowers

_MOST_CONVOLUTIONS = 64


class _Phases(NamedTuple):
    """Along one axis, neighboring phases from `first` on, and the window that they share."""

    first: int
    stride: int
    taps: tuple[tuple[int, ...], ...]
    """For each phase, the kernel's taps in the order in which the window meets them."""
    window: Window


@lowers("ConvTranspose")
def conv_transpose(builder: Builder, node: Node) -> None:
    builder.require_floats(*node.reads)
    shape, weights = builder.shape(node.output), node.reads[1].constant
    if weights is None or not weights.size or len(shape) > 5:
        raise Decline
    sizes, groups = builder.shape(node.reads[0])[2:], node.attributes["group"]
    windows = transposed_windows(node.attributes, sizes, weights.shape[2:])
    axes = [_phases_along(builder, window, merges=groups == 1) for window in windows]
    if math.prod(map(len, axes)) > _MOST_CONVOLUTIONS:
        raise Decline
    order, read = channels_last(len(shape)), functools.cache(weights.read)
    x = with_adjacent(builder, builder.view(node.reads[0]), order)
    parts = [
        (phases, convolver(builder, node, _convolution(x, weights, read, groups, phases)))
        for phases in itertools.product(*axes)
    ]
    read.cache_clear()

    def launch(output: View, epilogue: Mapping[str, Any]) -> None:
        for phases, convolve in parts:
            _launch_phases(builder, shape, phases, convolve, output, epilogue)

    result = Product((node,), shape, order, launch, takes_rows=True)
    builder.set(node.output, with_bias(builder, result, node.input(2)))


def _phases_along(builder: Builder, window: Window, *, merges: bool) -> list[_Phases]:
    before, stride, dilation = builder.facts.pin(window.before), window.stride, window.dilation
    if before is None:
        raise Decline
    spacing = dilation // math.gcd(stride, dilation)
    runs: list[_Phases] = []
    for phase in range(stride):
        # Output q * stride + phase gets a tap from input q - lag / stride, if that is whole.
        lags = {t: t * dilation - phase - before for t in reversed(range(window.kernel))}
        taps = tuple(t for t, lag in lags.items() if lag % stride == 0)
        lead, kernel = (lags[taps[0]] // stride, len(taps)) if taps else (0, 1)
        count = ceil_divide(window.output - phase, stride)
        after = maximum(count + (kernel - 1) * spacing - lead - window.size, 0)
        plain = Window(window.size, kernel, 1, spacing, lead, after, count)
        if merges and runs and runs[-1].window == plain and len(runs[-1].taps[0]) == len(taps):
            runs[-1] = runs[-1]._replace(taps=(*runs[-1].taps, taps))
        else:
            runs.append(_Phases(phase, stride, (taps,), plain))
    return runs


def _convolution(
    x: View, weights: Constant, read: Callable[[], Array], groups: int, phases: Sequence[_Phases]
) -> Convolution:
    inputs, outputs, *kernel = weights.shape
    taps, windows = tuple(axis.taps for axis in phases), [axis.window for axis in phases]
    # Phases that no tap reaches are sums of nothing, and get only the epilogue.
    depth = inputs // groups if all(along[0] for along in taps) else 0
    columns = math.prod(map(len, taps)) * groups * outputs
    layout = (columns, depth, *(window.kernel for window in windows))

    def arrange() -> Array:
        if not depth:
            return np.empty(layout, FLOAT)
        source = read().reshape(groups, depth, outputs, -1).swapaxes(1, 2)
        numbered = np.arange(math.prod(kernel)).reshape(kernel)
        picks = [numbered[np.ix_(*phase)].ravel() for phase in itertools.product(*taps)]
        return np.stack([source[..., pick] for pick in picks]).reshape(layout)

    constant = Constant(FLOAT, layout, arrange, (weights.key, "phases", groups, taps))
    return Convolution(x, Value.of("phases", constant), windows, groups, columns, depth)


def _launch_phases(
    builder: Builder,
    shape: Shape,
    phases: Sequence[_Phases],
    convolve: Launch,
    output: View,
    epilogue: Mapping[str, Any],
) -> None:
    repeats = math.prod(len(axis.taps) for axis in phases)
    matrix = (shape[0] * product(axis.window.output for axis in phases), repeats * shape[1])
    terms = dict(epilogue)
    for name in ("scale", "bias", "late_scale", "late_bias"):
        if terms[name]:
            terms[name] = dense(builder, terms[name].broadcast_to((repeats, shape[1])))
    for name in ("residual", "late_residual"):
        if terms[name]:
            part = _part(terms[name], terms[f"{name}_stride"], shape, phases)
            terms[name] = with_adjacent(builder, reshaped(builder, part, matrix))
            terms[f"{name}_stride"] = terms[name].strides[0]
    target = _part(output, output.strides[0], shape, phases)
    if (rows := target.reshaped(matrix)) and rows.is_adjacent(1):
        convolve(rows, terms)
    else:
        rows = builder.new(matrix)
        convolve(rows, terms)
        copy(builder, reshaped(builder, rows, target.shape), target)


def _part(rows: View, stride: Dim, shape: Shape, phases: Sequence[_Phases]) -> View:
    """These phases of the output, as [batch, *positions, *phases, channels]."""
    whole = from_rows(rows, stride, shape, channels_last(len(shape)))
    axes = list(zip(phases, whole.strides[2:], strict=True))
    return replace(
        whole,
        shape=(
            shape[0],
            *(axis.window.output for axis in phases),
            *(len(axis.taps) for axis in phases),
            shape[1],
        ),
        strides=(
            whole.strides[0],
            *(axis.stride * pitch for axis, pitch in axes),
            *whole.strides[2:],
            1,
        ),
        offset=sum((axis.first * pitch for axis, pitch in axes), whole.offset),
    )
