"""Models for the epilogues, and for the tuned norms, maps, pools and convolutions, with feeds."""

import numpy as np
import onnx

from tests.cuda.forms import MICROSOFT, _model, _random
from tests.support.models import node

FUSED_FORMS = {}


def form(function):
    FUSED_FORMS[function.__name__] = function
    return function


def weights(dtype, **shapes):
    """Scaled so that a product keeps its input's magnitude."""
    return {
        name: (_random(np.float32, *shape, seed=seed) / _spread(shape)).astype(dtype)
        for seed, (name, shape) in enumerate(shapes.items())
    }


def _spread(shape):
    return np.sqrt(shape[0] if len(shape) == 2 else np.prod(shape[1:]))


@form
def epilogues(dtype):
    """Each product has an input of its own, so none are merged."""
    nodes = [
        node("MatMul", "a w", "a1"),
        node("Add", "bias a1", "a2"),
        node("Add", "a2 r", "a3"),
        node("Relu", "a3", "whole"),
        node("Gemm", "b turned bias", "b1", transB=1, alpha=0.5, beta=2.0),
        node("Gelu", "b1", "bent", approximate="tanh"),
        node("Gemm", "c w given", "c1", transA=1),
        node("Slice", "wide one end one", "odd"),
        node("Add", "c1 odd", "misaligned"),
        node("MatMul", "d w", "d1"),
        node("Mul", "d1 bias", "d2"),
        node("Sub", "d2 bias", "d3"),
        node("Shape", "r", "shape"),
        node("Expand", "given shape", "repeated"),
        node("Add", "d3 repeated", "d4"),
        node("Concat", "odd d4", "beside", axis=1),
    ]
    constants = weights(dtype, w=(16, 24), turned=(24, 16), bias=(24,))
    samples = [
        {
            **{name: _random(dtype, rows, 16, seed=ord(name)) for name in "abd"},
            "c": _random(dtype, 16, rows),
            "r": _random(dtype, rows, 24),
            "wide": _random(dtype, rows, 27),
            "given": _random(dtype, 24),
        }
        for rows in (37, 1, 0, 48)
    ]
    return _related(nodes, samples, {**constants, "one": [1], "end": [25]})


@form
def norms(dtype):
    """A part of a warp, a warp, a block, odd widths, and rows too long for registers."""
    widths = (1, 6, 96, 197, 768, 2056, 2049, 16392)
    nodes = [node("LayerNormalization", f"x{w} g{w} b{w}", f"y{w}") for w in widths]
    nodes += [node("Softmax", f"x{w}", f"soft{w}") for w in (6, 197, 2056, 2049)]
    nodes += [
        node("RMSNormalization", "x768 g768", "rms"),
        node("LogSoftmax", "x96", "logarithms"),
        node("Softmax", "free", "free_soft"),
        node("LayerNormalization", "free g1", "free_norm"),
    ]
    constants = weights(dtype, **{f"{kind}{w}": (w,) for w in widths for kind in "gb"})
    samples = [
        {
            **{f"x{w}": _random(dtype, rows if w < 999 else min(rows, 2), w) + 3 for w in widths},
            "free": _random(dtype, 3, 9 * rows),
        }
        for rows in (37, 1, 0)
    ]
    return _model(nodes, [_as(dtype, sample) for sample in samples], constants)


@form
def norms_of_terms(dtype):
    nodes = [
        node("Add", "x table", "placed"),
        node("Clip", "placed low high", "held"),
        node("LayerNormalization", "held g b", "normal"),
        node("Mul", "held normal", "both"),
        node("SkipLayerNormalization", "x both g b b", "skipped - - total", domain=MICROSOFT),
        node("Split", "x", "left right", axis=2, num_outputs=2),
        node("Mul", "right by_row", "scaled"),
        node("RMSNormalization", "scaled half", "part"),
        node("Neg", "x", "negated"),
        node("Transpose", "negated", "turned", perm=[0, 2, 1]),
        node("LayerNormalization", "turned across", "crosswise"),
    ]
    constants = weights(dtype, table=(18, 48), g=(48,), b=(48,), half=(24,), across=(18,))
    constants.update(_as(dtype, {"low": -1, "high": 1.5, "by_row": _random(dtype, 18, 1)}))
    return _model(nodes, [{"x": _random(dtype, n, 18, 48)} for n in (3, 1, 0)], constants)


@form
def maps(dtype):
    """Packs of every length, of mixed types, and squares that hang over both edges."""
    nodes = []
    for length in (16, 12, 6, 3):
        nodes.append(node("Slice", f"x zero end{length} last", f"x{length}"))
        nodes.append(node("Mul", f"x{length} by_row", f"scaled{length}"))
    nodes += [
        node("Slice", "x two end16 last", "shifted"),
        node("Sigmoid", "shifted", "sigmoid"),
        node("Less", "x by_row", "flags"),
        node("Not", "flags", "inverted"),
        node("Cast", "flags", "numbers", to=7),
        node("Gelu", "x", "gelu"),
        node("Transpose", "x", "turned", perm=[0, 2, 1]),
        node("Add", "x by_row", "sum"),
        node("Transpose", "sum", "turned_sum", perm=[2, 0, 1]),
        node("Gather", "x ids", "rows", axis=1),
    ]
    constants = {f"end{length}": [length] for length in (16, 12, 6, 3)}
    constants.update(zero=[0], two=[2], last=[2], by_row=_random(dtype, 33, 1), ids=[3, -1, 0])
    return _model(nodes, [{"x": _random(dtype, n, 33, 48)} for n in (3, 1, 0)], constants)


@form
def depthwise(dtype):
    nodes = [
        node("Conv", "x seven bias", "a", group=6, pads=[3] * 4),
        node("Add", "a x", "residual"),
        node("Relu", "residual", "rectified"),
        node("Conv", "x three", "b", group=6, strides=[2, 2], auto_pad="SAME_UPPER"),
        node("BatchNormalization", "b bias bias bias variance", "normal"),
        node("HardSwish", "normal", "bent"),
        node("Conv", "x uneven given", "c", group=6, strides=[1, 2], pads=[0, 4, 2, 0]),
        node("Conv", "line long bias", "d", group=6, pads=[30, 0]),
    ]
    constants = weights(
        dtype,
        seven=(6, 1, 7, 7),
        three=(6, 1, 3, 3),
        uneven=(6, 1, 2, 5),
        long=(6, 1, 31),
        bias=(6,),
    )
    samples = [
        {
            "x": _random(dtype, n, 6, h, w),
            "line": _random(dtype, n, 6, w),
            "given": _random(dtype, 6),
        }
        for n, h, w in ((2, 9, 15), (1, 1, 1), (0, 3, 7), (1, 7, 14))
    ]
    return _model(nodes, samples, {**constants, "variance": np.full(6, 2, dtype)})


@form
def stems(dtype):
    """Colours for cuDNN, patches as a product, and pools that take what follows a convolution."""
    nodes = [
        node("Conv", "x seven bias", "a", strides=[2, 2], pads=[3] * 4),
        node("Relu", "a", "rectified"),
        node("MaxPool", "rectified", "pooled", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4),
        node("Conv", "x three bias", "b", pads=[0, 1, 1, 0]),
        node("AveragePool", "b", "means", kernel_shape=[3, 2], strides=[2, 2], pads=[1, 1, 0, 0]),
        node("Conv", "x patch bias", "c", strides=[4, 4]),
        node("Conv", "c point bias", "d"),
        node("Add", "d c", "sum"),
        node("MaxPool", "sum", "gaps", kernel_shape=[2, 1], dilations=[2, 1]),
    ]
    constants = weights(
        dtype,
        seven=(8, 3, 7, 7),
        three=(8, 3, 3, 3),
        patch=(8, 3, 4, 4),
        point=(8, 8, 1, 1),
        bias=(8,),
    )
    sizes = (2, 16, 24), (1, 13, 9), (0, 12, 12)
    return _model(nodes, [{"x": _random(dtype, n, 3, h, w)} for n, h, w in sizes], constants)


@form
def columns(dtype):
    """Global poolings with the channels last: whole strips, half a strip, and packs of two."""
    nodes = [
        node("ReduceMean", "x one", "mean"),
        node("ReduceMax", "x one", "peak"),
        node("ReduceL1", "pairs one", "norm"),
    ]
    samples = [
        {"x": _random(dtype, n, length, 40), "pairs": _random(dtype, n, 1100, 6)}
        for n, length in ((2, 300), (1, 1), (0, 5))
    ]
    return _model(nodes, samples, {"one": [1]})


def _as(dtype, arrays):
    return {name: np.asarray(array).astype(dtype) for name, array in arrays.items()}


def _related(nodes, samples, constants):
    """As `_model`, but all the free sizes have one name."""
    model, _ = _model(nodes, samples, constants)
    parsed = onnx.load_from_string(model)
    for dim in (d for value in parsed.graph.input for d in value.type.tensor_type.shape.dim):
        if dim.dim_param:
            dim.dim_param = "rows"
    return parsed.SerializeToString(), samples
