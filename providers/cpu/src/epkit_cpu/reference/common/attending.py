"""Scaled dot-product attention, the core of every operator of that kind.

Tensors are laid out as (batch, heads, sequence, head size).
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from epkit_api.graph import Array, DType
from epkit_cpu.reference.common.products import blas_product

_SCORES_AT_ONCE = 2**22
_FEWEST_QUERIES_AT_ONCE = 32


class Stage(IntEnum):
    """A moment at which the scores can be reported, numbered as ONNX's Attention does."""

    SCALED = 0
    CAPPED = 1
    MASKED = 2
    PROBABILITIES = 3


@dataclass(frozen=True, kw_only=True)
class Scoring:
    """How products of queries and keys become weights, in the order of the steps."""

    scale: float | None = None
    """By default, one over the root of the head size."""
    softcap: float = 0.0
    masks: Sequence[Array] = ()
    """Each broadcasts to the scores. Numbers are added, and False hides a key."""
    first: Array | None = None
    """The first key that each query sees. It broadcasts to (batch, queries)."""
    stop: Array | None = None
    """Likewise, the key after the last."""
    precision: DType | None = None
    """The type of the softmax."""
    edit_scores: Callable[[Array], Array] | None = None
    sinks: Array | None = None
    """For each head, the score of one more key, whose value is zero."""
    edit_weights: Callable[[Array], Array] | None = None


def split_heads(x: Array, heads: int) -> Array:
    """A view of (batch, sequence, heads * size) by head."""
    batch, length, width = x.shape
    return x.reshape(batch, length, heads, width // heads).swapaxes(1, 2)


def merge_heads(x: Array) -> Array:
    batch, heads, length, size = x.shape
    return x.swapaxes(1, 2).reshape(batch, length, heads * size)


def attend(query: Array, key: Array, value: Array, scoring: Scoring) -> Array:
    """The weighted values, in the query's type. A query that sees no key gives zeros.

    Queries are taken a block at a time, with only the keys that the block sees, so that a long
    sequence never has all its scores in memory.
    """
    if scoring.edit_scores or scoring.edit_weights:
        return attend_and_report(query, key, value, scoring, Stage.PROBABILITIES)[0]
    (batch, heads, length, _), total = query.shape, key.shape[2]
    result = np.empty((batch, heads, length, value.shape[3]), query.dtype)
    if not result.size:
        return result
    query, key, value = _widened(query, key, value)
    step = max(_FEWEST_QUERIES_AT_ONCE, _SCORES_AT_ONCE // max(1, batch * heads * total))
    for start in range(0, length, step):
        rows = slice(start, start + step)
        first = 0 if scoring.first is None else max(0, int(_cut(scoring.first, rows).min()))
        stop = total if scoring.stop is None else max(0, int(_cut(scoring.stop, rows).max()))
        columns = slice(min(first, total), min(stop, total))
        weights, _ = _weights(query, key, scoring, rows, columns, None)
        result[:, :, rows] = _grouped_product(weights, value[:, :, columns])
    return result


def attend_and_report(
    query: Array, key: Array, value: Array, scoring: Scoring, stage: Stage
) -> tuple[Array, Array]:
    """What `attend` gives, and all the scores at one stage."""
    dtype = query.dtype
    query, key, value = _widened(query, key, value)
    rows, columns = slice(0, query.shape[2]), slice(0, key.shape[2])
    weights, report = _weights(query, key, scoring, rows, columns, stage)
    return _grouped_product(weights, value).astype(dtype), report.astype(dtype, copy=False)


def _weights(
    query: Array, key: Array, scoring: Scoring, rows: slice, columns: slice, stage: Stage | None
) -> tuple[Array, Array]:
    scale = 1 / math.sqrt(query.shape[3] or 1) if scoring.scale is None else scoring.scale
    scores = _grouped_product(query[:, :, rows] * scale, key[:, :, columns].swapaxes(2, 3))
    report = scores.copy() if stage == Stage.SCALED else None
    if scoring.softcap > 0:
        scores = np.tanh(scores / scoring.softcap) * scoring.softcap
    report = scores.copy() if stage == Stage.CAPPED else report
    _mask(scores, scoring, rows, columns)
    report = scores.copy() if stage == Stage.MASKED else report
    if scoring.precision is not None:
        scores = scores.astype(scoring.precision, copy=False)
    if scoring.edit_scores:
        scores = scoring.edit_scores(scores)
    weights = _softmax(scores, scoring.sinks)
    if scoring.edit_weights:
        weights = scoring.edit_weights(weights)
    return weights.astype(query.dtype, copy=False), weights if report is None else report


def _mask(scores: Array, scoring: Scoring, rows: slice, columns: slice) -> None:
    """Hidden scores are overwritten: they may be NaN or infinite, from a key that is padding."""
    for whole in scoring.masks:
        mask = _cut(whole, rows, columns)
        if mask.dtype == np.bool_:
            hidden = ~mask
        else:
            mask = mask.astype(scores.dtype, copy=False)
            scores += mask
            hidden = mask == -np.inf
        if hidden.any():
            np.copyto(scores, -np.inf, where=hidden)
    keys = np.arange(columns.start, columns.stop)
    for bound, hides in ((scoring.first, np.less), (scoring.stop, np.greater_equal)):
        if bound is not None:
            limits = np.atleast_2d(_cut(bound, rows))[:, None, :, None]
            np.copyto(scores, -np.inf, where=hides(keys, limits))


def _softmax(scores: Array, sinks: Array | None) -> Array:
    (wide,) = _widened(scores)
    sink = -np.inf if sinks is None else sinks.astype(wide.dtype)[:, None, None]
    peak = np.maximum(wide.max(-1, keepdims=True, initial=-np.inf), sink)
    peak[peak == -np.inf] = 0
    weights: Array = wide - peak
    np.exp(weights, out=weights)
    totals = weights.sum(-1, keepdims=True) + np.exp(sink - peak)
    totals[totals == 0] = 1
    weights /= totals
    return weights.astype(scores.dtype, copy=False)


def _grouped_product(a: Array, b: Array) -> Array:
    """`a @ b`, where adjacent heads of `a` share a head of `b`, which is not copied for them."""
    batch, heads, rows, inner = a.shape
    groups = b.shape[1]
    stacked = a.reshape(batch, groups, heads // (groups or 1) * rows, inner)
    product = blas_product(stacked, b)
    return product.reshape(batch, heads, rows, b.shape[3])


def _cut(array: Array, *parts: slice) -> Array:
    """Slice the last axes, except those that broadcast."""
    array = array.reshape((1,) * (len(parts) - array.ndim) + array.shape)
    parts = (slice(None),) * (array.ndim - len(parts)) + parts
    pairs = zip(array.shape, parts, strict=True)
    return array[tuple(slice(None) if size == 1 else part for size, part in pairs)]


def _widened(*arrays: Array) -> list[Array]:
    dtype = np.float64 if any(array.dtype == np.float64 for array in arrays) else np.float32
    return [array.astype(dtype, copy=False) for array in arrays]
