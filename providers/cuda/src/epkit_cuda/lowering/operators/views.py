"""Operators that only make another view of their input."""

import numpy as np

from epkit_api import Node
from epkit_api.dims import Dim
from epkit_api.ops.semantics.slicing import slice_ranges
from epkit_cuda.lowering.builder import Builder
from epkit_cuda.lowering.copies import reshaped
from epkit_cuda.lowering.registry import Decline, lowers

_LONGEST_STEP = 2**16


@lowers("Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")
def reshape(builder: Builder, node: Node) -> None:
    x = builder.view(node.reads[0])
    builder.set(node.output, reshaped(builder, x, builder.shape(node.output)))


@lowers("Transpose")
def transpose(builder: Builder, node: Node) -> None:
    x = builder.view(node.reads[0])
    axes = node.attributes.get("perm") or reversed(range(x.rank))
    builder.set(node.output, x.transposed([axis % x.rank for axis in axes]))


@lowers("Expand")
def expand(builder: Builder, node: Node) -> None:
    builder.set(node.output, builder.view(node.reads[0]).broadcast_to(builder.shape(node.output)))


@lowers("ConstantOfShape")
def constant_of_shape(builder: Builder, node: Node) -> None:
    given = node.attributes.get("value")
    element = np.zeros((), builder.dtype(node.output)) if given is None else given.read()
    scalar = builder.constant(element.reshape(()))
    builder.set(node.output, scalar.broadcast_to(builder.shape(node.output)))


@lowers("Slice")
def slice_(builder: Builder, node: Node) -> None:
    view, shape = builder.view(node.reads[0]), builder.shape(node.output)
    for axis, (start, step, _) in enumerate(slice_ranges(builder.site(node))):
        if abs(step) > _LONGEST_STEP:
            raise Decline(f"its slices have steps of at most {_LONGEST_STEP}")
        view = view.sliced(axis, start, shape[axis], step)
    builder.set(node.output, view)


@lowers("Split")
def split(builder: Builder, node: Node) -> None:
    if None in node.outputs:
        raise Decline("its Split omits no output")
    x = builder.view(node.reads[0])
    axis = node.attributes["axis"] % x.rank
    start: Dim = 0
    for part in node.writes:
        builder.set(part, x.sliced(axis, start, builder.shape(part)[axis]))
        start += builder.shape(part)[axis]
