"""Operators that keep the elements in order and change only the shape."""

import math
from typing import Any

import numpy as np

from epkit_api.graph import Array, Node
from epkit_cpu.reference.common.arguments import axes_from_front, axis_from_front, integers
from epkit_cpu.reference.registry import implements


@implements("Identity")
def identity(node: Node, value: Any) -> Any:
    return value


@implements("Shape")
def shape_of(node: Node, x: Array) -> Array:
    return np.array(x.shape[node.attributes.get("start") : node.attributes.get("end")], np.int64)


@implements("Size")
def size_of(node: Node, x: Array) -> Array:
    return np.array(x.size, np.int64)


@implements("Flatten")
def flatten(node: Node, x: Array) -> Array:
    axis = node.attributes["axis"]
    if axis != x.ndim:
        axis = axis_from_front(axis, x.ndim)
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@implements("Squeeze")
def squeeze(node: Node, x: Array, axes: Array | None = None) -> Array:
    if axes is None or axes.shape == (0,):
        return x.squeeze()
    dropped = {axis_from_front(axis, x.ndim) for axis in integers(axes)}
    for axis in dropped:
        if x.shape[axis] != 1:
            raise ValueError(f"axis {axis} of the shape {list(x.shape)} is not 1")
    return x.squeeze(tuple(dropped))


@implements("Unsqueeze")
def unsqueeze(node: Node, x: Array, axes: Array) -> Array:
    return np.expand_dims(x, axes_from_front(integers(axes), x.ndim + axes.size))


@implements("Reshape")
def reshape(node: Node, x: Array, shape: Array) -> Array:
    sizes = wanted = integers(shape)
    if min(wanted, default=0) < -1:
        raise ValueError(f"the shape {wanted} has a negative size")
    if not node.attributes["allowzero"]:
        if 0 in wanted[x.ndim :]:
            raise ValueError(f"the 0 in the shape {wanted} has no axis of {list(x.shape)} to copy")
        sizes = [size or x.shape[axis] for axis, size in enumerate(wanted)]
    try:
        return x.reshape(sizes)
    except ValueError:
        raise ValueError(f"the shape {list(x.shape)} cannot be reshaped to {wanted}") from None
