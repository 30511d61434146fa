"""Operators that fold, accumulate or rank the elements along axes.

Floats accumulate in float64: numpy sums pairwise only along a contiguous axis, and along any other
a long float32 sum would drift. Integer sums and products wrap around in their own type.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from epkit_api.graph import Array, DType, Node
from epkit_api.ops.semantics.reduction_axes import reduced_axes
from epkit_cpu.reference.registry import implements

Axes: TypeAlias = tuple[int, ...]


def _accumulator(x: Array) -> DType:
    return np.dtype(np.float64) if x.dtype.kind == "f" else x.dtype


def _sum(x: Array, axes: Axes) -> Array:
    return np.asarray(x.sum(axes, _accumulator(x), keepdims=True))


def _sum_square(x: Array, axes: Axes) -> Array:
    return _sum(np.square(x, dtype=_accumulator(x)), axes)


def _mean(x: Array, axes: Axes) -> Array:
    count = math.prod(x.shape[axis] for axis in axes)
    if x.dtype.kind == "f":
        return _sum(x, axes) / count
    # Dividing first keeps the sum in range, and the remainders keep it exact.
    count = max(count, 1)
    quotients, remainders = np.divmod(x.astype(f"{x.dtype.kind}8"), count)
    carried, left_over = np.divmod(_sum(remainders, axes), count)
    floor = _sum(quotients, axes) + carried
    return np.asarray(floor + ((floor < 0) & (left_over != 0)))


def _max(x: Array, axes: Axes) -> Array:
    return np.asarray(x.max(axes, keepdims=True, initial=_extremes(x.dtype)[0]))


def _min(x: Array, axes: Axes) -> Array:
    return np.asarray(x.min(axes, keepdims=True, initial=_extremes(x.dtype)[1]))


def _extremes(dtype: DType) -> tuple[float, float]:
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtype.kind == "b" else (-math.inf, math.inf)


def _log_sum_exp(x: Array, axes: Axes) -> Array:
    x = _as_float(x)
    peak = _max(x, axes)
    shift = np.where(np.isfinite(peak), peak, 0)  # inf - inf would be NaN
    return np.asarray(np.log(_sum(np.exp(x - shift), axes)) + shift)


def _as_float(x: Array) -> Array:
    return x if x.dtype.kind == "f" else x.astype(np.float64)


# Each keeps the folded axes, and may return a wider type.
_REDUCTIONS: dict[str, Callable[[Array, Axes], Array]] = {
    "ReduceL1": lambda x, axes: _sum(np.abs(x), axes),
    "ReduceL2": lambda x, axes: np.sqrt(_sum_square(_as_float(x), axes)),
    "ReduceLogSum": lambda x, axes: np.log(_sum(_as_float(x), axes)),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMax": _max,
    "ReduceMean": _mean,
    "ReduceMin": _min,
    "ReduceProd": lambda x, axes: x.prod(axes, _accumulator(x), keepdims=True),
    "ReduceSum": _sum,
    "ReduceSumSquare": _sum_square,
}


@implements(*_REDUCTIONS, widen=True)
def reduce(node: Node, x: Array, axes: Array | None = None) -> Array:
    folded = reduced_axes(node, [] if axes is None else axes.ravel().tolist(), x.ndim)
    result = np.asarray(_REDUCTIONS[node.op_type](x, folded)).astype(x.dtype, copy=False)
    return result if node.attributes["keepdims"] else result.squeeze(folded)


@implements("ArgMax", "ArgMin", widen=True)
def arg_extreme(node: Node, x: Array) -> Array:
    axis, last = node.attributes["axis"], node.attributes["select_last_index"]
    searched = np.flip(x, axis) if last else x
    if x.shape[axis]:
        find = searched.argmax if node.op_type == "ArgMax" else searched.argmin
        index: Array = find(axis, keepdims=True)
    elif (index := _sum(x, (axis,))).size:
        raise ValueError(f"axis {axis} of the shape {list(x.shape)} has no element to choose")
    index = (x.shape[axis] - 1 - index if last else index).astype(np.int64, copy=False)
    return index if node.attributes["keepdims"] else index.squeeze(axis)


@implements("CumProd", "CumSum", widen=True)
def cumulative(node: Node, x: Array, axis: Array) -> Array:
    combine = np.add if node.op_type == "CumSum" else np.multiply
    result = np.full(x.shape, combine.identity, x.dtype)
    source, target = (np.moveaxis(array, axis.item(), -1) for array in (x, result))
    if node.attributes["reverse"]:
        source, target = source[..., ::-1], target[..., ::-1]
    if node.attributes["exclusive"]:
        source, target = source[..., :-1], target[..., 1:]
    target[...] = combine.accumulate(source, -1, _accumulator(x))
    return result


@implements("LogCumSumExp", widen=True)
def log_cum_sum_exp(node: Node, x: Array) -> Array:
    return np.logaddexp.accumulate(x, node.attributes["axis"], np.float64).astype(x.dtype)


@implements("TopK", widen=True)
def top_k(node: Node, x: Array, k: Array) -> tuple[Array, Array]:
    """NaN ranks above every number. The result is sorted even if the node does not ask for it."""
    axis, count = node.attributes["axis"], k.item()
    keys = _ordered_integers(np.moveaxis(x, axis, -1))
    if not 0 <= count <= keys.shape[-1]:
        raise ValueError(f"k must be from 0 to {keys.shape[-1]}, but is {count}")
    chosen = _smallest(~keys if node.attributes["largest"] else keys, count)
    indices = np.moveaxis(chosen, -1, axis).astype(np.int64)
    return np.take_along_axis(x, indices, axis), indices


def _ordered_integers(x: Array) -> Array:
    """Integers that sort as `x` does, with both zeros equal and every NaN last."""
    if x.dtype.kind != "f":
        return x
    magnitude = np.abs(x).view(f"i{x.itemsize}")
    signed = np.where(x < 0, -magnitude, magnitude)
    return np.where(np.isnan(x), np.iinfo(signed.dtype).max, signed)


def _smallest(keys: Array, count: int) -> Array:
    """The positions of the smallest keys of each row, in order. The earlier wins a tie."""
    if not 0 < 4 * count < keys.shape[-1]:
        return keys.argsort(-1, kind="stable")[..., :count]
    threshold = np.partition(keys, count - 1, -1)[..., count - 1 : count]
    below, tied = keys < threshold, keys == threshold
    places_left = count - below.sum(-1, keepdims=True)
    kept = below | (tied & (tied.cumsum(-1) <= places_left))
    positions = (np.flatnonzero(kept) % keys.shape[-1]).reshape(*keys.shape[:-1], count)
    order = np.take_along_axis(keys, positions, -1).argsort(-1, kind="stable")
    return np.take_along_axis(positions, order, -1)
