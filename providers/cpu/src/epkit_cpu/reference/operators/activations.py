"""Activation functions, plain and gated, in forms that neither overflow nor cancel."""

import math

import numpy as np

from epkit_api.graph import Array, Node
from epkit_api.ops.semantics.reduction_axes import softmax_axes
from epkit_cpu.reference.common.error_function import normal_cdf
from epkit_cpu.reference.registry import implements


def logistic(x: Array) -> Array:
    result: Array = 1 / (1 + np.exp(-x))
    return result


@implements("Relu", widen=True)
def relu(node: Node, x: Array) -> Array:
    result: Array = np.maximum(x, 0)
    return result


@implements("LeakyRelu", widen=True)
def leaky_relu(node: Node, x: Array) -> Array:
    return np.where(x < 0, x * node.attributes["alpha"], x)


@implements("PRelu", widen=True)
def prelu(node: Node, x: Array, slope: Array) -> Array:
    return np.where(x < 0, x * np.broadcast_to(slope, x.shape), x)


@implements("ThresholdedRelu", widen=True)
def thresholded_relu(node: Node, x: Array) -> Array:
    return np.where(x > node.attributes["alpha"], x, 0)


@implements("Elu", widen=True)
def elu(node: Node, x: Array) -> Array:
    return np.where(x < 0, node.attributes["alpha"] * np.expm1(x), x)


@implements("Selu", widen=True)
def selu(node: Node, x: Array) -> Array:
    gamma: float = node.attributes["gamma"]
    return gamma * elu(node, x)


@implements("Celu", widen=True)
def celu(node: Node, x: Array) -> Array:
    alpha = node.attributes["alpha"]
    return np.where(x < 0, alpha * np.expm1(x / alpha), x)


@implements("Sigmoid", widen=True)
def sigmoid(node: Node, x: Array) -> Array:
    return logistic(x)


@implements("HardSigmoid", widen=True)
def hard_sigmoid(node: Node, x: Array) -> Array:
    line: Array = node.attributes["alpha"] * x + node.attributes["beta"]
    return line.clip(0, 1)


@implements("HardSwish", widen=True)
def hard_swish(node: Node, x: Array) -> Array:
    result: Array = x * ((x + 3).clip(0, 6) / 6)
    return result


@implements("Swish", widen=True)
def swish(node: Node, x: Array) -> Array:
    return x * logistic(node.attributes["alpha"] * x)


@implements("Softplus", widen=True)
def softplus(node: Node, x: Array) -> Array:
    result: Array = np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))
    return result


@implements("Mish", widen=True)
def mish(node: Node, x: Array) -> Array:
    result: Array = x * np.tanh(softplus(node, x))
    return result


@implements("Softsign", widen=True)
def softsign(node: Node, x: Array) -> Array:
    return x / (1 + abs(x))


@implements("Shrink", widen=True)
def shrink(node: Node, x: Array) -> Array:
    bias, threshold = node.attributes["bias"], node.attributes["lambd"]
    if x.dtype.kind != "f" and float(bias).is_integer():
        bias = np.array(bias).astype(np.int64).astype(x.dtype)  # keeps 64-bit integers exact
    shrunk = np.where(x < -threshold, x + bias, np.where(x > threshold, x - bias, 0))
    return shrunk.astype(x.dtype, copy=False)


@implements("Gelu", widen=True)
def gelu(node: Node, x: Array) -> Array:
    if node.attributes["approximate"] == "tanh":
        # (1 + tanh(u)) / 2 is the logistic function of 2u.
        return x * logistic(2 * math.sqrt(2 / math.pi) * x * (1 + 0.044715 * x * x))
    return x * normal_cdf(x)


@implements("GeGLU", "SwiGLU", widen=True)
def gated(node: Node, gate: Array, value: Array) -> Array:
    if gate.shape != value.shape:
        raise ValueError(f"the gate has shape {list(gate.shape)}, the value {list(value.shape)}")
    return (gelu if node.op_type == "GeGLU" else swish)(node, gate) * value


@implements("Softmax", widen=True)
def softmax(node: Node, x: Array) -> Array:
    axes = softmax_axes(node, x.ndim)
    weights: Array = np.exp(_below_peak(x, axes))
    weights /= _row_sums(weights, axes)
    return weights


@implements("LogSoftmax", widen=True)
def log_softmax(node: Node, x: Array) -> Array:
    axes = softmax_axes(node, x.ndim)
    shifted = _below_peak(x, axes)
    # The peak's weight of 1 stays out of the sum, where it would swallow the small ones.
    at_peak = shifted == 0
    others = _row_sums(np.exp(shifted) - at_peak, axes)
    shifted -= np.log1p(others + (at_peak.sum(axes, keepdims=True) - 1).astype(x.dtype))
    return shifted


@implements("Hardmax", widen=True)
def hardmax(node: Node, x: Array) -> Array:
    axes = softmax_axes(node, x.ndim)
    if not x.size:
        return x
    rows = x.reshape(*x.shape[: axes[0]], -1, *x.shape[axes[-1] + 1 :])
    marks = np.zeros(rows.shape, x.dtype)
    np.put_along_axis(marks, rows.argmax(axes[0], keepdims=True), 1, axes[0])
    return marks.reshape(x.shape)


def _below_peak(x: Array, axes: tuple[int, ...]) -> Array:
    shifted: Array = x - x.max(axes, keepdims=True, initial=-np.inf)
    return shifted


def _row_sums(x: Array, axes: tuple[int, ...]) -> Array:
    # numpy sums pairwise only along a contiguous axis; along another, float32 would drift.
    sums: Array = x.sum(axes, np.float64, keepdims=True)
    return sums.astype(x.dtype)
