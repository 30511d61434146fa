"""Operators that copy elements, or count them off."""

from dataclasses import replace

from epkit_api import Node
from epkit_api.dims import MAX_SIZE, Dim, at_least, maximum, minimum, product
from epkit_api.ops.semantics.slicing import pad_amounts
from epkit_api.toolkit.views import View
from epkit_cuda.lowering.builder import Builder
from epkit_cuda.lowering.copies import dense, joined, padded, reshaped, zero
from epkit_cuda.lowering.grids import thread_for_each
from epkit_cuda.lowering.registry import Decline, lowers
from epkit_cuda.lowering.source import instance


@lowers("Concat")
def concat(builder: Builder, node: Node) -> None:
    parts, shape = [builder.view(value) for value in node.reads], builder.shape(node.output)
    order = builder.order(max(parts, key=lambda part: builder.facts.estimate(part.size)))
    axis = node.attributes["axis"] % len(shape)
    builder.set(node.output, joined(builder, parts, axis, shape, order))


@lowers("Pad")
def pad(builder: Builder, node: Node) -> None:
    x, given = builder.view(node.reads[0]), node.input(2)
    if node.attributes["mode"] != "constant":
        raise Decline("it pads only with a constant")
    if given and (given.dtype != x.dtype or product(builder.shape(given)) != 1):
        raise Decline("it pads only with one element of the input's type")
    filler = reshaped(builder, builder.view(given), ()) if given else zero(builder, x)
    builder.set(node.output, padded(builder, x, pad_amounts(builder.site(node)), filler))


@lowers("Tile")
def tile(builder: Builder, node: Node) -> None:
    x = builder.view(node.reads[0])
    shape: list[Dim] = []
    strides: list[Dim] = []
    for repeats, size, stride in zip(builder.site(node).dims(1), x.shape, x.strides, strict=True):
        shape += [repeats, size]
        strides += [0, stride]
    repeated = replace(x, shape=tuple(shape), strides=tuple(strides))
    builder.set(node.output, reshaped(builder, repeated, builder.shape(node.output)))


@lowers("DepthToSpace", "SpaceToDepth")
def regroup_blocks(builder: Builder, node: Node) -> None:
    x, shape = builder.view(node.reads[0]), builder.shape(node.output)
    block, by_channel = node.attributes["blocksize"], node.attributes.get("mode") == "CRD"
    if node.op_type == "SpaceToDepth":
        parts = (*x.shape[:2], shape[2], block, shape[3], block)
        axes = (0, 1, 3, 5, 2, 4) if by_channel else (0, 3, 5, 1, 2, 4)
    elif by_channel:
        parts, axes = (*shape[:2], block, block, *x.shape[2:]), (0, 1, 4, 2, 5, 3)
    else:
        parts, axes = (shape[0], block, block, shape[1], *x.shape[2:]), (0, 3, 4, 1, 5, 2)
    builder.set(node.output, reshaped(builder, reshaped(builder, x, parts).transposed(axes), shape))


@lowers("Range")
def range_(builder: Builder, node: Node) -> None:
    output = builder.new(builder.shape(node.output), builder.dtype(node.output))
    if output.dtype.kind != "i":
        raise Decline("its Range is only of integers")
    (start,), (step,) = builder.site(node).dims(0), builder.site(node).dims(2)
    builder.write_sequence(output, start, step)
    builder.set(node.output, output)


@lowers("Trilu")
def trilu(builder: Builder, node: Node) -> None:
    if node.input(1) and not builder.site(node).is_known(1):
        raise Decline("the diagonal of its Trilu must not depend on data")
    (diagonal,) = builder.site(node).dims(1) if node.input(1) else (0,)
    diagonal = maximum(minimum(diagonal, MAX_SIZE), -MAX_SIZE)
    x = dense(builder, builder.view(node.reads[0]))
    output, is_upper = builder.new(x.shape, x.dtype), node.attributes["upper"]
    fields = {
        "input": x,
        "output": output,
        "count": x.size,
        "rows": x.shape[-2],
        "columns": x.shape[-1],
        "lowest": diagonal if is_upper else -MAX_SIZE,
        "highest": MAX_SIZE if is_upper else diagonal,
    }
    builder.launch("indexing", instance("keep_band", x.dtype), thread_for_each(x.size), fields)
    builder.set(node.output, output)


@lowers("Gather")
def gather(builder: Builder, node: Node) -> None:
    table, indices = builder.view(node.reads[0]), node.reads[1]
    axis = node.attributes["axis"] % table.rank
    if indices.contents is not None and len(indices.contents) == 1:
        (index,), size = indices.contents, table.shape[axis]
        index = index + size if at_least(-1, index).proved() else index
        if all(map(builder.facts.assume, (at_least(index, 0), at_least(size - 1, index)))):
            row = table.sliced(axis, index, 1)
            builder.set(node.output, reshaped(builder, row, builder.shape(node.output)))
            return
    positions = builder.view(indices)
    _look_up(builder, node, table, positions, positions.size)


@lowers("GatherElements")
def gather_elements(builder: Builder, node: Node) -> None:
    table, indices = (builder.view(value) for value in node.reads)
    axis = node.attributes["axis"] % table.rank
    for other, size in enumerate(indices.shape):
        if other != axis:
            if not at_least(table.shape[other], size).proved():
                raise Decline("the indices of its GatherElements must be known to fit the data")
            table = table.sliced(other, 0, size)
    _look_up(builder, node, table, indices, indices.shape[axis])


def _look_up(builder: Builder, node: Node, table: View, indices: View, count: Dim) -> None:
    axis = node.attributes["axis"] % table.rank
    output = builder.new(builder.shape(node.output), table.dtype)
    fields = {
        "table": dense(builder, table),
        "indices": dense(builder, indices),
        "output": output,
        "outer": product(table.shape[:axis]),
        "size": table.shape[axis],
        "count": count,
        "inner": product(table.shape[axis + 1 :]),
        "fault": builder.fault(node, "an index is out of range"),
    }
    function = instance("gather", table.dtype, indices.dtype, node.op_type == "GatherElements")
    builder.launch("indexing", function, thread_for_each(output.size), fields)
    builder.set(node.output, output)
