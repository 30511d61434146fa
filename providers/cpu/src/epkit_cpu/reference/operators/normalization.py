"""Operators that rescale a tensor by its own statistics, or by recorded ones.

Statistics are never computed in less than the input's precision, nor in less than float32,
whatever `stash_type` allows.
"""

import math

import numpy as np

from epkit_api.graph import Array, Node
from epkit_api.ops.semantics.statistics import is_training, stash_dtype
from epkit_api.ops.semantics.windows import Window
from epkit_cpu.reference.common.arguments import axis_from_front
from epkit_cpu.reference.operators.pooling import reduce_windows
from epkit_cpu.reference.registry import implements


@implements("BatchNormalization")
def batch_normalization(
    node: Node, x: Array, scale: Array, bias: Array, mean: Array, variance: Array
) -> tuple[Array, ...]:
    images = _widened(x if x.ndim > 1 else x[:, None], scale, mean)
    lined_up = (*scale.shape, *[1] * (images.ndim - 1 - scale.ndim))
    factor, shift, center, spread = (
        values.astype(images.dtype).reshape(lined_up) for values in (scale, bias, mean, variance)
    )
    statistics = []
    if is_training(node):
        y, batch_mean, batch_variance = _centered(images, (0, *range(1 + scale.ndim, images.ndim)))
        momentum = node.attributes["momentum"]
        statistics = [
            center * momentum + batch_mean * (1 - momentum),
            spread * momentum + batch_variance * (1 - momentum),
            batch_mean,
            batch_variance,
        ]
        spread = batch_variance
    else:
        y = images - center
    y *= factor / np.sqrt(spread + node.attributes["epsilon"])
    y += shift
    outputs = [values.reshape(mean.shape).astype(mean.dtype) for values in statistics]
    return y.reshape(x.shape).astype(x.dtype, copy=False), *outputs


@implements("InstanceNormalization", widen=True)
def instance_normalization(node: Node, x: Array, scale: Array, bias: Array) -> Array:
    planes = x.reshape(*x.shape[:2], math.prod(x.shape[2:]))
    y, _, _ = _standardized(node, planes, (2,))
    return _scaled(y, scale[:, None], bias[:, None]).reshape(x.shape)


@implements("GroupNormalization")
def group_normalization(node: Node, x: Array, scale: Array, bias: Array) -> Array:
    (batch, channels), groups = x.shape[:2], node.attributes["num_groups"]
    grouped = _stashed(node, x).reshape(batch, groups, channels // groups, math.prod(x.shape[2:]))
    y, _, _ = _standardized(node, grouped, (2, 3))
    # Before opset 21 a group has one scale and one bias; since, each of its channels has.
    scale, bias = (values.reshape(groups, values.size // groups, 1) for values in (scale, bias))
    return _scaled(y, scale, bias).reshape(x.shape)


@implements("LayerNormalization")
def layer_normalization(
    node: Node, x: Array, scale: Array, bias: Array | None = None
) -> tuple[Array, Array, Array]:
    y, mean, inverse = _standardized(node, _stashed(node, x), _trailing_axes(node, x))
    stash = stash_dtype(node)
    return _scaled(y, scale, bias), mean.astype(stash), inverse.astype(stash)


@implements("RMSNormalization")
def rms_normalization(node: Node, x: Array, scale: Array) -> Array:
    x = _stashed(node, x)
    power = _mean(np.square(x), _trailing_axes(node, x))
    return _scaled(x / np.sqrt(power + node.attributes["epsilon"]), scale, None)


@implements("LpNormalization", widen=True)
def lp_normalization(node: Node, x: Array) -> Array:
    p = node.attributes["p"]
    # In float64, no float32's square overflows or vanishes.
    norm = (np.abs(x, dtype=np.float64) ** p).sum(node.attributes["axis"], keepdims=True) ** (1 / p)
    y: Array = x / np.where(norm == 0, 1, norm)
    return y.astype(x.dtype, copy=False)


@implements("MeanVarianceNormalization", widen=True)
def mean_variance_normalization(node: Node, x: Array) -> Array:
    axes = {axis_from_front(axis, x.ndim) for axis in node.attributes["axes"]}
    y, _, variance = _centered(x, tuple(axes or range(x.ndim)))
    y /= np.sqrt(variance) + node.attributes["epsilon"]
    return y


@implements("LRN", widen=True)
def local_response_normalization(node: Node, x: Array) -> Array:
    attributes, channels, size = node.attributes, x.shape[1], node.attributes["size"]
    window = Window(channels, size, 1, 1, (size - 1) // 2, size // 2, channels)
    sums = reduce_windows(np.square(x), 1, window, np.add, 0)
    y: Array = x / (attributes["bias"] + attributes["alpha"] / size * sums) ** attributes["beta"]
    return y


def _widened(x: Array, *others: Array) -> Array:
    """`x` in float64 if any of the arrays has that type, and otherwise in float32."""
    wide = any(array.dtype == np.float64 for array in (x, *others))
    return x.astype(np.float64 if wide else np.float32, copy=False)


def _stashed(node: Node, x: Array) -> Array:
    return x.astype(np.float64, copy=False) if stash_dtype(node) == np.float64 else _widened(x)


def _trailing_axes(node: Node, x: Array) -> tuple[int, ...]:
    return tuple(range(axis_from_front(node.attributes["axis"], x.ndim), x.ndim))


def _mean(x: Array, axes: tuple[int, ...]) -> Array:
    # numpy adds one by one along all but a contiguous axis, which drifts in float32.
    sums = x.sum(axes, np.float64, keepdims=True)
    return np.asarray(sums / math.prod(x.shape[axis] for axis in axes), x.dtype)


def _centered(x: Array, axes: tuple[int, ...]) -> tuple[Array, Array, Array]:
    """The deviations, mean and variance. Two passes keep a large mean from hiding the variance."""
    mean = _mean(x, axes)
    deviations = x - mean
    return deviations, mean, _mean(np.square(deviations), axes)


def _standardized(node: Node, x: Array, axes: tuple[int, ...]) -> tuple[Array, Array, Array]:
    """The standard scores, the mean, and the reciprocal of the standard deviation."""
    y, mean, variance = _centered(x, axes)
    inverse = 1 / np.sqrt(variance + node.attributes["epsilon"])
    y *= inverse
    return y, mean, inverse


def _scaled(y: Array, scale: Array, bias: Array | None) -> Array:
    """`y * scale + bias` in the scale's type. It may overwrite `y`."""
    y = _widened(y, scale)
    y *= _widened(scale)
    if bias is not None:
        y += _widened(bias)
    return y.astype(scale.dtype, copy=False)
