"""ConvTranspose, as plain convolutions.

The outputs at one remainder of the stride, a phase, use only some of the taps, and no zeros need be
multiplied. Neighboring phases that read the same inputs become columns of one convolution.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from epkit_api.dims import Dim, Shape, ceil_divide, product
from epkit_api.graph import Constant, Node
from epkit_api.graph.recipes import by_phase
from epkit_api.lowering.builder import Decline
from epkit_api.lowering.concatenation import from_rows
from epkit_api.lowering.copies import dense, reshaped, scalar, with_adjacent
from epkit_api.lowering.emitter import Emitter
from epkit_api.lowering.operators import lowers
from epkit_api.lowering.operators.convolution import with_bias
from epkit_api.lowering.primitives import Convolution
from epkit_api.lowering.products import Epilogue, Launch, Product
from epkit_api.ops.semantics.windows import Window, transposed_windows
from epkit_api.toolkit.views import View, channels_last

_MOST_CONVOLUTIONS = 64


class _Phases(NamedTuple):
    """Along one axis, neighboring phases from `first` on, and the window that they share."""

    first: int
    stride: int
    taps: tuple[tuple[int, ...], ...]
    """For each phase, the kernel's taps in the order in which the window meets them."""
    window: Window


@lowers("ConvTranspose")
def conv_transpose(builder: Emitter, node: Node) -> None:
    dtype, weights = builder.float_type(*node.reads), node.reads[1].constant
    shape, groups = builder.shape(node.output), node.attributes["group"]
    if weights is None or not weights.size:
        raise Decline("the filters of its ConvTranspose must be constant, and not be empty")
    x, order = builder.view(node.reads[0]), channels_last(len(shape))
    windows = transposed_windows(node.attributes, x.shape[2:], weights.shape[2:])
    axes = [_phases_along(builder, window, merges=groups == 1) for window in windows]
    if math.prod(map(len, axes)) > _MOST_CONVOLUTIONS:
        raise Decline(f"its ConvTranspose has at most {_MOST_CONVOLUTIONS} phases")
    x = with_adjacent(
        builder, replace(x, shape=(x.shape[0], weights.shape[0], *x.shape[2:])), order
    )
    parts = [
        (phases, _convolved(builder, x, weights, groups, phases))
        for phases in itertools.product(*axes)
    ]
    launches = [
        (phases, part.launch)
        for phases, part in parts
        if isinstance(part, Product) and part.takes_rows and part.order == order
    ]

    def launch(output: View, epilogue: Epilogue) -> None:
        for phases, convolve in launches:
            _launch_phases(builder, shape, phases, convolve, output, epilogue)

    result: View | Product
    if len(launches) == len(parts):
        result = Product(builder.nodes, shape, order, launch, dtype, takes_rows=True)
    else:
        result = builder.new(shape, dtype, order)
        for phases, part in parts:
            target = _part(result, shape[1], shape, phases)
            by_pixel = builder.emitted(part).transposed(order)
            builder.copy(reshaped(builder, by_pixel, target.shape), target)
    builder.set(node.output, with_bias(builder, result, node.input(2)))


def _phases_along(builder: Emitter, window: Window, *, merges: bool) -> list[_Phases]:
    before, stride, dilation = builder.facts.pin(window.before), window.stride, window.dilation
    if before is None:
        raise Decline("the padding of its ConvTranspose must not depend on sizes")
    spacing = dilation // math.gcd(stride, dilation)
    runs: list[_Phases] = []
    for phase in range(stride):
        # Output q * stride + phase gets a tap from input q - lag / stride, if that is whole.
        lags = {t: t * dilation - phase - before for t in reversed(range(window.kernel))}
        taps = tuple(t for t, lag in lags.items() if lag % stride == 0)
        lead, kernel = (lags[taps[0]] // stride, len(taps)) if taps else (0, 1)
        count = ceil_divide(window.output - phase, stride)
        after = count + (kernel - 1) * spacing - lead - window.size
        plain = Window(window.size, kernel, 1, spacing, lead, after, count)
        if merges and runs and runs[-1].window == plain and len(runs[-1].taps[0]) == len(taps):
            runs[-1] = runs[-1]._replace(taps=(*runs[-1].taps, taps))
        else:
            runs.append(_Phases(phase, stride, (taps,), plain))
    return runs


def _convolved(
    builder: Emitter,
    x: View,
    weights: Constant,
    groups: int,
    phases: Sequence[_Phases],
) -> View | Product:
    inputs, outputs, *kernel = weights.shape
    taps, windows = tuple(axis.taps for axis in phases), [axis.window for axis in phases]
    depth, columns = inputs // groups, math.prod(map(len, taps)) * groups * outputs
    layout = (columns, depth, *(window.kernel for window in windows))
    if not all(along[0] for along in taps):  # no tap reaches these phases
        shape = (x.shape[0], columns, *(window.output for window in windows))
        return scalar(builder, 0, x.dtype).broadcast_to(shape)

    numbered = np.arange(math.prod(kernel)).reshape(kernel)
    picks = np.array([numbered[np.ix_(*phase)].ravel() for phase in itertools.product(*taps)])
    filters = Constant.derived(x.dtype, layout, by_phase, weights, groups, picks, layout)
    return builder.conv(Convolution(x, builder.constant(filters), windows, groups))


def _launch_phases(
    builder: Emitter,
    shape: Shape,
    phases: Sequence[_Phases],
    convolve: Launch,
    output: View,
    epilogue: Epilogue,
) -> None:
    repeats = math.prod(len(axis.taps) for axis in phases)
    matrix = (shape[0] * product(axis.window.output for axis in phases), repeats * shape[1])
    terms = epilogue._asdict()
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
        convolve(rows, Epilogue(**terms))
    else:
        rows = builder.new(matrix, output.dtype)
        convolve(rows, Epilogue(**terms))
        builder.copy(reshaped(builder, rows, target.shape), target)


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
