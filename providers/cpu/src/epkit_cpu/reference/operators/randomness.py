"""Operators that draw random numbers."""

from __future__ import annotations

import numpy as np

from epkit_api.graph import Array, DType, Node, dtype_from_onnx
from epkit_api.ops.semantics.random_stream import STREAM
from epkit_cpu.reference.common.arguments import scalar
from epkit_cpu.reference.registry import implements


def _stream(node: Node) -> np.random.RandomState | np.random.Generator:
    # A new generator for each call is safe across threads and forks.
    return node.attributes.get(STREAM) or np.random.default_rng()


def _shape_and_dtype(node: Node, like: Array | None) -> tuple[tuple[int, ...], DType]:
    shape = node.attributes["shape"] if like is None else like.shape
    if like is None or "dtype" in node.attributes:
        return shape, dtype_from_onnx(node.attributes["dtype"])
    return shape, like.dtype


@implements("RandomNormal", "RandomNormalLike")
def random_normal(node: Node, like: Array | None = None) -> Array:
    shape, dtype = _shape_and_dtype(node, like)
    drawn = _stream(node).standard_normal(shape)
    drawn *= node.attributes["scale"]
    drawn += node.attributes["mean"]
    return drawn.astype(dtype, copy=False)


@implements("RandomUniform", "RandomUniformLike")
def random_uniform(node: Node, like: Array | None = None) -> Array:
    shape, dtype = _shape_and_dtype(node, like)
    low, high = node.attributes["low"], node.attributes["high"]
    drawn = _stream(node).random(shape)
    drawn *= high - low
    drawn += low
    rounded = drawn.astype(dtype, copy=False)
    # Rounding must not reach the upper bound: models take log(1 - u).
    top, bottom = np.array([high, low], dtype)
    rounded[rounded == top] = np.nextafter(top, bottom)
    return rounded


@implements("Bernoulli")
def bernoulli(node: Node, probabilities: Array) -> Array:
    shape, dtype = _shape_and_dtype(node, probabilities)
    return np.asarray(_stream(node).random(shape) < probabilities.astype(np.float64), dtype)


@implements("Multinomial")
def multinomial(node: Node, logits: Array) -> Array:
    batch, classes = logits.shape
    wide = logits.astype(np.float64)
    peaks = wide.max(1, keepdims=True, initial=-np.inf)
    if not (peaks > -np.inf).all():
        raise ValueError("a row of log-probabilities has a NaN, or no class that can be drawn")
    totals = np.where(wide == peaks, 1, np.exp(wide - peaks)).cumsum(1)
    drawn = _stream(node).random((batch, node.attributes["sample_size"]))
    # Complex numbers sort by their real part first, so one search serves all rows.
    rows = np.arange(batch)[:, None]
    edges = (rows + 1j * (totals / totals[:, -1:])).ravel()
    chosen: Array = edges.searchsorted(rows + 1j * drawn, "right") - rows * classes
    return chosen.astype(dtype_from_onnx(node.attributes["dtype"]))


@implements("Dropout")
def dropout(
    node: Node, x: Array, ratio: Array | None = None, training: Array | None = None
) -> tuple[Array, Array]:
    if training is None or not scalar(training, "the training mode"):
        return x, np.broadcast_to(np.ones((), x.dtype if node.version < 10 else np.bool_), x.shape)
    dropped = 0.5 if ratio is None else float(scalar(ratio, "the ratio"))
    if not 0 <= dropped < 1:
        raise ValueError(f"the ratio must be at least 0 and below 1, but is {dropped}")
    mask = _stream(node).random(x.shape) >= dropped
    wide = x.astype(np.float32) if x.itemsize < 4 else x
    return (wide * mask * (1 / (1 - dropped))).astype(x.dtype), mask
