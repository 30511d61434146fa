"""Operators that only make another view of their input."""

from dataclasses import replace

import numpy as np

from epkit_api import Node
from epkit_api.dims import Dim
from epkit_api.ops.semantics.slicing import slice_ranges
from epkit_api.toolkit.views import View
from epkit_cpu.lowering.builder import Builder
from epkit_cpu.lowering.copies import reshaped
from epkit_cpu.lowering.epilogue import Product
from epkit_cpu.lowering.registry import Decline, lowers


@lowers("Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")
def reshape(builder: Builder, node: Node) -> None:
    x, shape = node.reads[0], builder.shape(node.output)
    product = builder.pending(x, Product)
    if product and (regrouped := product.with_rows_as(shape)):
        builder.set(node.output, replace(regrouped, nodes=(*product.nodes, node)))
    else:
        builder.set(node.output, reshaped(builder, builder.view(x), shape))


@lowers("Transpose")
def transpose(builder: Builder, node: Node) -> None:
    x = builder.view(node.reads[0])
    axes = node.attributes.get("perm") or range(x.rank)[::-1]
    builder.set(node.output, x.transposed([axis % x.rank for axis in axes]))


@lowers("Expand")
def expand(builder: Builder, node: Node) -> None:
    builder.set(node.output, builder.view(node.reads[0]).broadcast_to(builder.shape(node.output)))


@lowers("ConstantOfShape")
def constant_of_shape(builder: Builder, node: Node) -> None:
    dtype, given = builder.dtype(node.output), node.attributes.get("value")
    scalar = np.zeros((), dtype) if given is None else given.read().reshape(())
    builder.set(node.output, View.of(scalar).broadcast_to(builder.shape(node.output)))


@lowers("Slice")
def slice_(builder: Builder, node: Node) -> None:
    ranges, shape = slice_ranges(builder.site(node)), builder.shape(node.output)
    if any(abs(step) > 2**16 for _, step, _ in ranges):
        raise Decline  # its stride might not fit a word
    view = builder.view(node.reads[0])
    for axis, (start, step, _) in enumerate(ranges):
        view = view.sliced(axis, start, shape[axis], step)
    builder.set(node.output, view)


@lowers("Split")
def split(builder: Builder, node: Node) -> None:
    if None in node.outputs:
        raise Decline
    x = builder.view(node.reads[0])
    axis = node.attributes["axis"] % x.rank
    start: Dim = 0
    for output in node.writes:
        length = builder.shape(output)[axis]
        builder.set(output, x.sliced(axis, start, length))
        start += length
