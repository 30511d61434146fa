"""Operators that keep the elements in order and change only the shape."""

import math
from typing import Any

import numpy as np

from epkit_api.graph import Array, Node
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
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@implements("Squeeze")
def squeeze(node: Node, x: Array, axes: Array | None = None) -> Array:
    if axes is None:
        return x.squeeze()
    return x.squeeze(tuple({axis + x.ndim * (axis < 0) for axis in axes.ravel().tolist()}))


@implements("Unsqueeze")
def unsqueeze(node: Node, x: Array, axes: Array) -> Array:
    return np.expand_dims(x, axes.ravel().tolist())


@implements("Reshape")
def reshape(node: Node, x: Array, shape: Array) -> Array:
    sizes = shape.ravel().tolist()
    if min(sizes, default=0) < -1:
        raise ValueError(f"the shape {sizes} has a negative size")
    if not node.attributes["allowzero"]:
        sizes = [size or x.shape[axis] for axis, size in enumerate(sizes)]
    return x.reshape(sizes)
