"""Operators that copy elements."""

from dataclasses import replace

from epkit_api import Node
from epkit_api.dims import Dim, at_least, maximum, minimum, product
from epkit_cpu.lowering.builder import Builder
from epkit_cpu.lowering.chain import element_type
from epkit_cpu.lowering.copies import copy, dense, reshaped
from epkit_cpu.lowering.placement import side_by_side
from epkit_cpu.lowering.registry import Decline, lowers


@lowers("Concat")
def concat(builder: Builder, node: Node) -> None:
    parts = [builder.view(value) for value in node.reads]
    axis = node.attributes["axis"] % parts[0].rank
    if node in builder.joined:
        result = builder.joined[node][0]
    elif whole := side_by_side(parts, axis, builder.shape(node.output)):
        result = whole
    else:
        largest = max(parts, key=lambda part: builder.facts.estimate(part.size))
        result = builder.new(builder.shape(node.output), largest.dtype, builder.order(largest))
    start: Dim = 0
    for part in parts:
        target = result.sliced(axis, start, part.shape[axis])
        if (part.buffer, part.offset) != (target.buffer, target.offset):
            copy(builder, replace(part, shape=target.shape), target)
        start += part.shape[axis]
    builder.set(node.output, result)


@lowers("DepthToSpace", "SpaceToDepth")
def regroup_pixels(builder: Builder, node: Node) -> None:
    x = builder.view(node.reads[0])
    result = builder.new(builder.shape(node.output), x.dtype, builder.order(x))
    spreads, block = node.is_a("DepthToSpace"), node.attributes["blocksize"]
    deep, wide = (x, result) if spreads else (result, x)
    # Both as [batch, channels, rows, columns, rows in a block, columns in a block].
    shape = (*wide.shape[:2], *deep.shape[2:], block, block)
    image, channel, row, column = wide.strides
    strides = (image, channel, row * block, column * block, row, column)
    wide = replace(wide, shape=shape, strides=strides)
    image, channel, row, column = deep.strides
    plane, within = channel * block**2, channel
    if node.attributes["mode"] == "DCR":
        plane, within = channel, channel * shape[1]
    deep = replace(deep, shape=shape, strides=(image, plane, row, column, within * block, within))
    copy(builder, *((deep, wide) if spreads else (wide, deep)))
    builder.set(node.output, result)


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


@lowers("Trilu")
def triangle(builder: Builder, node: Node) -> None:
    shape, dtype = builder.shape(node.output), builder.dtype(node.output)
    (diagonal,) = builder.site(node).dims(1) if node.input(1) else (0,)
    if not builder.facts.knows([diagonal]):
        raise Decline
    *batch, rows, columns = shape
    output = builder.new(shape, dtype)
    builder.emit(
        "triangle",
        input=dense(builder, builder.view(node.reads[0])),
        output=output,
        element_size=dtype.itemsize,
        matrices=product(batch),
        rows=rows,
        columns=columns,
        diagonal=minimum(maximum(diagonal, -rows), columns),
        is_upper=int(bool(node.attributes["upper"])),
    )
    builder.set(node.output, output)
