"""Operators that rearrange, cut, join or repeat elements, wherever their values lie."""

import itertools
from collections.abc import Sequence
from typing import Literal

import numpy as np

from epkit_api.graph import Array, Node
from epkit_cpu.reference.common.arguments import (
    axes_from_front,
    axis_from_front,
    integers,
    scalar,
    sizes,
    zero,
)
from epkit_cpu.reference.registry import implements

_REPEATING_MODES: dict[str, Literal["reflect", "edge", "wrap"]] = {
    "reflect": "reflect",
    "edge": "edge",
    "wrap": "wrap",
}


@implements("Transpose")
def transpose(node: Node, x: Array) -> Array:
    return x.transpose(node.attributes.get("perm"))


@implements("Concat")
def concat(node: Node, *arrays: Array) -> Array:
    return np.concatenate(arrays, node.attributes["axis"])


@implements("Split")
def split(node: Node, x: Array, lengths: Array | None = None) -> tuple[Array, ...]:
    axis, count = axis_from_front(node.attributes["axis"], x.ndim), len(node.outputs)
    size = x.shape[axis]
    if lengths is None or lengths.shape == (0,):
        part = -(-size // count)
        parts = [part] * (count - 1) + [size - part * (count - 1)]
        if parts[-1] < (part if node.version < 18 else 0):
            raise ValueError(f"a size of {size} cannot be split into {count} parts")
    else:
        parts = sizes(lengths, "the split")
        if len(parts) != count:
            raise ValueError(f"the split {parts} does not fit its {count} outputs")
    return tuple(split_along(x, axis, parts))


def split_along(x: Array, axis: int, parts: Sequence[int]) -> list[Array]:
    """Views of consecutive pieces of these lengths, which must use up the axis."""
    if sum(parts) != x.shape[axis]:
        raise ValueError(
            f"the split {parts} must add up to {x.shape[axis]}, the size of axis {axis}"
        )
    edges = itertools.pairwise(itertools.accumulate(parts, initial=0))
    return [x[(slice(None),) * axis + (slice(start, end),)] for start, end in edges]


@implements("Slice")
def slice_(
    node: Node,
    x: Array,
    starts: Array,
    ends: Array,
    axes: Array | None = None,
    steps: Array | None = None,
) -> Array:
    columns = (
        integers(starts),
        integers(ends),
        axes_from_front(range(starts.size) if axes is None else integers(axes), x.ndim),
        [1] * starts.size if steps is None else integers(steps),
    )
    if len(set(counts := list(map(len, columns)))) > 1:
        raise ValueError(f"its starts, ends, axes and steps must be equally many, but are {counts}")
    if 0 in columns[3]:
        raise ValueError(f"its steps {columns[3]} must not be 0")
    cuts = [slice(None)] * x.ndim
    for start, end, axis, step in zip(*columns, strict=True):
        # Going backward from before the first element, ONNX starts at it; Python gives nothing.
        cuts[axis] = slice(max(start, -x.shape[axis]), end, step)
    return x[tuple(cuts)] if cuts else x


@implements("Pad")
def pad(
    node: Node, x: Array, pads: Array, value: Array | None = None, axes: Array | None = None
) -> Array:
    padded = axes_from_front(range(x.ndim) if axes is None else integers(axes), x.ndim)
    given, count = integers(pads), len(padded)
    if len(given) != 2 * count:
        raise ValueError(f"expected {2 * count} pads for {count} axes, got {given}")
    amounts = [(0, 0)] * x.ndim
    for axis, before, after in zip(padded, given[:count], given[count:], strict=True):
        if before + x.shape[axis] + after < 0:
            raise ValueError(f"the pads {given} remove more than the shape {list(x.shape)} holds")
        amounts[axis] = before, after
    if node.attributes["mode"] == "constant":
        return _filled_around(
            x, amounts, zero(x.dtype) if value is None else scalar(value, "value")
        )
    for axis, (before, after) in enumerate(amounts):
        if x.shape[axis] + min(before, 0) + min(after, 0) < (max(before, after) > 0):
            where = f"axis {axis} of the shape {list(x.shape)}"
            raise ValueError(f"the pads {given} leave nothing to repeat on {where}")
    left = _cropped(x, amounts)
    added = [(max(before, 0), max(after, 0)) for before, after in amounts]
    return np.pad(left, added, _REPEATING_MODES[node.attributes["mode"]]) if x.ndim else x


@implements("CenterCropPad")
def center_crop_pad(node: Node, x: Array, shape: Array) -> Array:
    axes = axes_from_front(node.attributes.get("axes", range(x.ndim)), x.ndim)
    wanted = sizes(shape, "the shape")
    if len(wanted) != len(axes):
        raise ValueError(f"expected a size for each of the axes {axes}, got {wanted}")
    amounts = [(0, 0)] * x.ndim
    for axis, size in zip(axes, wanted, strict=True):
        growth = size - x.shape[axis]
        before = growth // 2 if growth > 0 else -(-growth // 2)
        amounts[axis] = before, growth - before
    return _filled_around(x, amounts, zero(x.dtype))


def _cropped(x: Array, amounts: Sequence[tuple[int, int]]) -> Array:
    """What the negative amounts leave of `x`."""
    cuts = [slice(max(-before, 0), after if after < 0 else None) for before, after in amounts]
    return x[tuple(cuts)] if cuts else x


def _filled_around(x: Array, amounts: Sequence[tuple[int, int]], filling: Array) -> Array:
    shape = [before + size + after for size, (before, after) in zip(x.shape, amounts, strict=True)]
    result = np.full(shape, filling, x.dtype)
    inside = _cropped(result, [(-before, -after) for before, after in amounts])
    inside[...] = _cropped(x, amounts)
    return result


@implements("Expand")
def expand(node: Node, x: Array, shape: Array) -> Array:
    wanted = sizes(shape, "the shape")
    pairs = list(itertools.zip_longest(x.shape[::-1], wanted[::-1], fillvalue=1))[::-1]
    if any(a != b and 1 not in (a, b) for a, b in pairs):
        raise ValueError(f"the shapes {[list(x.shape), wanted]} do not broadcast together")
    return np.broadcast_to(x, [b if a == 1 else a for a, b in pairs])


@implements("Tile")
def tile(node: Node, x: Array, repeats: Array) -> Array:
    times = sizes(repeats, "the repeats")
    if len(times) != x.ndim:
        raise ValueError(f"the repeats {times} do not fit the shape {list(x.shape)}")
    return np.tile(x, times)


@implements("DepthToSpace")
def depth_to_space(node: Node, x: Array) -> Array:
    batch, channels, height, width = x.shape
    block = node.attributes["blocksize"]
    depth = channels // block**2
    if node.attributes["mode"] == "DCR":
        blocks = x.reshape(batch, block, block, depth, height, width).transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = x.reshape(batch, depth, block, block, height, width).transpose(0, 1, 4, 2, 5, 3)
    return blocks.reshape(batch, depth, height * block, width * block)


@implements("SpaceToDepth")
def space_to_depth(node: Node, x: Array) -> Array:
    batch, channels, height, width = x.shape
    block = node.attributes["blocksize"]
    rows, columns = height // block, width // block
    order = (0, 3, 5, 1, 2, 4) if node.attributes["mode"] == "DCR" else (0, 1, 3, 5, 2, 4)
    blocks = x.reshape(batch, channels, rows, block, columns, block).transpose(order)
    return blocks.reshape(batch, channels * block**2, rows, columns)


@implements("Trilu")
def trilu(node: Node, x: Array, k: Array | None = None) -> Array:
    rows, columns = x.shape[-2:]
    offset = 0 if k is None else min(max(int(scalar(k, "k")), -rows), columns)
    diagonal = np.arange(rows)[:, None] + offset
    compare = np.greater_equal if node.attributes["upper"] else np.less_equal
    return np.where(compare(np.arange(columns), diagonal), x, zero(x.dtype))


@implements("ReverseSequence")
def reverse_sequence(node: Node, x: Array, lengths: Array) -> Array:
    batch_axis = node.attributes["batch_axis"]
    rows = x.swapaxes(0, batch_axis)
    batch, longest = rows.shape[:2]
    if lengths.shape != (batch,):
        raise ValueError(f"expected {batch} lengths, got the shape {list(lengths.shape)}")
    wrong = lengths[(lengths < 0) | (lengths > longest)]
    if wrong.size:
        raise ValueError(f"the length {wrong[0]} is out of range for {longest} time steps")
    times = np.arange(longest)
    mirrored = lengths[:, None] - 1 - times
    sources = np.where(mirrored >= 0, mirrored, times)
    return rows[np.arange(batch)[:, None], sources].swapaxes(0, batch_axis)
