"""Operators that only make another view of their input."""

from dataclasses import replace

import numpy as np

from epkit_api.dims import Dim
from epkit_api.graph import Node
from epkit_api.lowering.builder import Decline
from epkit_api.lowering.chains import Chain
from epkit_api.lowering.copies import reshaped
from epkit_api.lowering.emitter import Emitter
from epkit_api.lowering.operators import lowers
from epkit_api.lowering.products import Product
from epkit_api.ops.semantics.slicing import slice_ranges

_LONGEST_STEP = 2**16  # a longer one's stride might not fit a word


@lowers("Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")
def reshape(builder: Emitter, node: Node) -> None:
    x, shape = node.reads[0], builder.shape(node.output)
    product, chain = builder.pending(x, Product), builder.pending(x, Chain)
    if product and (regrouped := product.with_rows_as(shape)):
        builder.set(node.output, replace(regrouped, nodes=(*product.nodes, node)))
    elif chain and builder.maps_transpose and (rearranged := chain.reshaped(node, shape)):
        builder.set(node.output, rearranged)
    else:
        builder.set(node.output, reshaped(builder, builder.view(x), shape))


@lowers("Transpose")
def transpose(builder: Emitter, node: Node) -> None:
    x, rank = node.reads[0], len(builder.shape(node.output))
    axes = [axis % rank for axis in node.attributes.get("perm") or range(rank)[::-1]]
    product, chain = builder.pending(x, Product), builder.pending(x, Chain)
    if product and (turned := product.transposed(axes)):
        builder.set(node.output, replace(turned, nodes=(*product.nodes, node)))
    elif chain and builder.maps_transpose:
        builder.set(node.output, chain.transposed(node, axes))
    else:
        builder.set(node.output, builder.view(x).transposed(axes))


@lowers("Expand")
def expand(builder: Emitter, node: Node) -> None:
    builder.set(node.output, builder.view(node.reads[0]).broadcast_to(builder.shape(node.output)))


@lowers("ConstantOfShape")
def constant_of_shape(builder: Emitter, node: Node) -> None:
    dtype, given = builder.dtype(node.output), node.attributes.get("value")
    element = builder.constant(np.zeros((), dtype) if given is None else given.read().reshape(()))
    builder.set(node.output, element.broadcast_to(builder.shape(node.output)))


@lowers("Slice")
def slice_(builder: Emitter, node: Node) -> None:
    ranges, shape = slice_ranges(builder.site(node)), builder.shape(node.output)
    view = builder.view(node.reads[0])
    for axis, (start, step, _) in enumerate(ranges):
        if abs(step) > _LONGEST_STEP:
            raise Decline(f"its slices have steps of at most {_LONGEST_STEP}")
        view = view.sliced(axis, builder.known(start), shape[axis], step)
    builder.set(node.output, view)


@lowers("Split")
def split(builder: Emitter, node: Node) -> None:
    if None in node.outputs:
        raise Decline("its Split omits no output")
    x = builder.view(node.reads[0])
    axis = node.attributes["axis"] % x.rank
    start: Dim = 0
    for output in node.writes:
        length = builder.shape(output)[axis]
        builder.set(output, x.sliced(axis, start, length))
        start += length
