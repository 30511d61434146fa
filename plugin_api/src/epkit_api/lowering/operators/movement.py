"""Operators that copy elements, or count them off."""

from dataclasses import replace

from epkit_api.dims import maximum, minimum
from epkit_api.graph import Node
from epkit_api.lowering.builder import Decline
from epkit_api.lowering.chains import Operands
from epkit_api.lowering.concatenation import room_of, side_by_side
from epkit_api.lowering.copies import copy_parts, reshaped, scalar
from epkit_api.lowering.emitter import Emitter
from epkit_api.lowering.integers import counted
from epkit_api.lowering.operators import lowers
from epkit_api.lowering.terms import Term
from epkit_api.toolkit.views import View


@lowers("Concat")
def concat(builder: Emitter, node: Node) -> None:
    parts, shape = [builder.view(value) for value in node.reads], builder.shape(node.output)
    axis = node.attributes["axis"] % len(shape)
    result = room_of(builder, node) or side_by_side(parts, axis, shape)
    if result is None:
        largest = max(parts, key=lambda part: builder.facts.estimate(part.size))
        # An output must be dense, and would be copied once more to make it so.
        order = None if builder.graph.is_output(node.output) else builder.order(largest)
        result = builder.new(shape, largest.dtype, order)
        if len(set(parts)) == 1:
            _repeat(builder, largest, axis, len(parts), result)
            return builder.set(node.output, result)
    return builder.set(node.output, copy_parts(builder, parts, axis, result))


def _repeat(builder: Emitter, part: View, axis: int, count: int, result: View) -> None:
    """In one copy, over an axis for the repeats."""
    shape, step = (count, *part.shape), part.shape[axis] * result.strides[axis]
    builder.copy(part, replace(result, shape=shape, strides=(step, *result.strides)))


@lowers("DepthToSpace", "SpaceToDepth")
def regroup_pixels(builder: Emitter, node: Node) -> None:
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
    builder.copy(*((deep, wide) if spreads else (wide, deep)))
    builder.set(node.output, result)


@lowers("Tile")
def tile(builder: Emitter, node: Node) -> None:
    repeats = map(builder.known, builder.site(node).dims(1))
    x = builder.view(node.reads[0])
    shape = tuple(size for pair in zip(repeats, x.shape, strict=True) for size in pair)
    strides = tuple(step for stride in x.strides for step in (0, stride))
    repeated = replace(x, shape=shape, strides=strides)
    builder.set(node.output, reshaped(builder, repeated, builder.shape(node.output)))


@lowers("Range")
def range_(builder: Emitter, node: Node) -> None:
    output, site = (
        builder.new(builder.shape(node.output), builder.dtype(node.output)),
        builder.site(node),
    )
    if output.dtype.kind != "i":
        raise Decline("its Range is only of integers")
    (start,), (step,) = site.dims(0), site.dims(2)
    builder.sequence(output, builder.known(start), builder.known(step))
    builder.set(node.output, output)


@lowers("Trilu")
def triangle(builder: Emitter, node: Node) -> None:
    f, (rows, columns) = builder.apply, builder.shape(node.output)[-2:]
    given, site = node.input(1), builder.site(node)
    across = counted(builder, columns)
    if given is None or (given.contents and builder.facts.knows(given.contents)):
        (diagonal,) = site.dims(1) if given else (0,)
        edge = counted(builder, rows, minimum(maximum(diagonal, -rows), columns), inner=1)
        ends: list[Term] = [edge, across]
    else:
        offsets = f("Sub", across, counted(builder, rows, inner=1))
        ends = [reshaped(builder, builder.view(given), ()), offsets]
    kept = f("LessOrEqual", *(ends if node.attributes["upper"] else ends[::-1]))
    operands = Operands(builder, node, node.reads[:1])
    zero = scalar(builder, 0, builder.dtype(node.output))
    operands.finish(f("Where", kept, *operands.terms, zero))
