"""Operators that look for the best elements along an axis."""

import numpy as np

from epkit_api import Node
from epkit_api.dims import at_least, product
from epkit_api.graph import DType
from epkit_cpu.lowering.builder import FLOAT, Builder
from epkit_cpu.lowering.copies import dense, reshaped
from epkit_cpu.lowering.registry import Decline, lowers

_POSITION: DType = np.dtype(np.int64)
_LONGEST_SEARCH, _LONGEST_SELECTION = 2**24, 2**32 - 1  # as in the kernels' header


@lowers("TopK")
def top_k(builder: Builder, node: Node) -> None:
    builder.require_floats(node.reads[0])
    shape, kept = builder.shape(node.reads[0]), builder.shape(node.writes[0])
    axis = node.attributes["axis"] % len(shape)
    if not builder.facts.assume(at_least(_LONGEST_SELECTION, shape[axis])):
        raise Decline
    order = (*(other for other in range(len(shape)) if other != axis), axis)
    values, positions = (builder.new(kept, dtype, order) for dtype in (FLOAT, _POSITION))
    builder.emit(
        "top_k",
        input=dense(builder, builder.view(node.reads[0]), order),
        values=values,
        positions=positions,
        rows=product(shape[other] for other in order[:-1]),
        width=shape[axis],
        k=kept[axis],
        takes_largest=int(bool(node.attributes["largest"])),
    )
    builder.set_all(node, values, positions)


@lowers("ArgMax", "ArgMin")
def find_extreme(builder: Builder, node: Node) -> None:
    builder.require_floats(*node.reads)
    shape, assume = builder.shape(node.reads[0]), builder.facts.assume
    axis = node.attributes["axis"] % len(shape)
    fits = assume(at_least(shape[axis], 1)) and assume(at_least(_LONGEST_SEARCH, shape[axis]))
    if node.attributes["select_last_index"] or not fits:
        raise Decline
    x = builder.view(node.reads[0])
    order = builder.order(x)
    sizes, position = x.transposed(order).shape, order.index(axis)
    output = builder.new((*shape[:axis], 1, *shape[axis + 1 :]), _POSITION, order)
    builder.emit(
        "find_extreme",
        input=dense(builder, x, order),
        output=output,
        outer=product(sizes[:position]),
        length=shape[axis],
        inner=product(sizes[position + 1 :]),
        sign=1 if node.is_a("ArgMax") else -1,
    )
    builder.set(node.output, reshaped(builder, output, builder.shape(node.output)))
