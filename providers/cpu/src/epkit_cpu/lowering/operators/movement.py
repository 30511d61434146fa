"""Operators that copy elements."""

from dataclasses import replace

import numpy as np

from epkit_api import Node
from epkit_api.dims import Dim, at_least, product
from epkit_api.ops.slicing import pad_amounts
from epkit_cpu.lowering.builder import Builder
from epkit_cpu.lowering.chain import element_type
from epkit_cpu.lowering.copies import copy, dense, padded, reshaped
from epkit_cpu.lowering.registry import Decline, lowers
from epkit_cpu.plan.view import View


@lowers("Concat")
def concat(builder: Builder, node: Node) -> None:
    parts = [builder.view(value) for value in node.reads]
    largest = max(parts, key=lambda part: builder.facts.estimate(part.size))
    result = builder.new(builder.shape(node.output), largest.dtype, builder.order(largest))
    axis = node.attributes["axis"] % result.rank
    start: Dim = 0
    for part in parts:
        target = result.sliced(axis, start, part.shape[axis])
        copy(builder, replace(part, shape=target.shape), target)
        start += part.shape[axis]
    builder.set(node.output, result)


@lowers("Pad")
def pad(builder: Builder, node: Node) -> None:
    amounts, given = pad_amounts(builder.site(node)), node.input(2)
    grows = all(builder.facts.assume(at_least(amount, 0)) for pair in amounts for amount in pair)
    if node.attributes["mode"] != "constant" or not grows:
        raise Decline
    dtype = builder.dtype(node.output)
    if given is not None and (builder.dtype(given) != dtype or product(builder.shape(given)) != 1):
        raise Decline
    x = builder.view(node.reads[0])
    filler = reshaped(builder, builder.view(given), ()) if given else View.of(np.zeros((), dtype))
    builder.set(node.output, padded(builder, x, amounts, filler, builder.order(x)))


@lowers("Tile")
def tile(builder: Builder, node: Node) -> None:
    repeats = builder.site(node).dims(1)
    x = builder.view(node.reads[0])
    shape = tuple(size for pair in zip(repeats, x.shape, strict=True) for size in pair)
    strides = tuple(step for stride in x.strides for step in (0, stride))
    repeated = replace(x, shape=shape, strides=strides)
    builder.set(node.output, reshaped(builder, repeated, builder.shape(node.output)))


@lowers("Gather")
def gather(builder: Builder, node: Node) -> None:
    data, indices = node.reads
    shape, dtype = builder.shape(data), builder.dtype(data)
    axis = node.attributes["axis"] % len(shape)
    if indices.contents is not None and len(indices.contents) == 1:
        (index,) = indices.contents
        index = index + shape[axis] if isinstance(index, int) and index < 0 else index
        if builder.facts.assume(at_least(index, 0)) and builder.facts.assume(
            at_least(shape[axis], index + 1)
        ):
            row = builder.view(data).sliced(axis, index, 1)
            builder.set(node.output, reshaped(builder, row, builder.shape(node.output)))
            return
    table, positions = dense(builder, builder.view(data)), dense(builder, builder.view(indices))
    output = builder.new(builder.shape(node.output), dtype)
    builder.emit(
        "gather",
        table=table,
        indices=positions,
        output=output,
        index_type=element_type(builder, positions.dtype),
        outer=product(shape[:axis]),
        size=shape[axis],
        count=positions.size,
        row_bytes=product(shape[axis + 1 :]) * dtype.itemsize,
    )
    builder.set(node.output, output)
