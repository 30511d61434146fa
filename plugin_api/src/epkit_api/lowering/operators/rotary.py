"""Rotary position embeddings: ONNX's, Microsoft's, and as exporters spell them out."""

from dataclasses import replace

import numpy as np

from epkit_api.dims import Dim, maximum
from epkit_api.graph import Node
from epkit_api.lowering.builder import Decline
from epkit_api.lowering.chains import computed
from epkit_api.lowering.concatenation import side_by_side
from epkit_api.lowering.copies import reshaped
from epkit_api.lowering.elements import FLOAT
from epkit_api.lowering.emitter import Emitter
from epkit_api.lowering.heads import BY_TOKEN, merge_heads, rotation_by, split_heads
from epkit_api.lowering.operators import lowers
from epkit_api.lowering.primitives import Rotary
from epkit_api.lowering.terms import Term
from epkit_api.ops.contrib import MICROSOFT
from epkit_api.ops.semantics.rotary_sections import position_of_each_pair
from epkit_api.toolkit.raising import DOMAIN
from epkit_api.toolkit.views import View


@lowers("RotaryEmbedding")
@lowers("RotaryEmbedding", domain=MICROSOFT)
def rotary_embedding(builder: Emitter, node: Node) -> None:
    positions = builder.optional_view(node.input(1 if node.domain else 3))
    _set_heads(builder, node, _rotated(builder, node, positions))


@lowers("MRotaryEmbedding", domain=MICROSOFT)
def multimodal_rotary_embedding(builder: Emitter, node: Node) -> None:
    """Rotate by each of the three positions, and take each element from one of the results."""
    positions, kinds = builder.view(node.reads[1]), position_of_each_pair(node)
    first, *others = (
        _rotated(builder, node, reshaped(builder, positions.sliced(0, at, 1), positions.shape[1:]))
        for at in range(3)
    )
    if not isinstance(size := first.shape[3], int):
        raise Decline("its MRotaryEmbedding needs a fixed head size")
    kinds = kinds.repeat(2) if node.attributes["interleaved"] else np.tile(kinds, 2)
    kinds = np.pad(kinds, (0, size - len(kinds)))
    term: Term = first
    for kind, rotated in enumerate(others, 1):
        term = builder.apply("Where", builder.constant(kinds == kind), rotated, term)
    _set_heads(builder, node, computed(builder, first.shape, term, first.dtype))


def _set_heads(builder: Emitter, node: Node, heads: View) -> None:
    is_packed = len(builder.shape(node.output)) == 3
    builder.set(node.output, merge_heads(builder, heads) if is_packed else heads)


def _rotated(builder: Emitter, node: Node, positions: View | None) -> View:
    cos, sin = node.reads[2:4] if node.domain else node.reads[1:3]
    dtype, x = builder.float_type(node.reads[0], cos, sin), builder.view(node.reads[0])
    rotation = rotation_by(builder, cos, sin, node.attributes["interleaved"])
    if x.rank == 3:
        heads = node.attributes.get("num_heads") or x.shape[2] // maximum(2 * rotation.pairs, 1)
        x = split_heads(x, heads)
    tokens = x.shape[0], x.shape[2]
    steps: tuple[Dim, ...]
    if positions is None:  # the tables have a row for each token
        steps = View.dense(x.buffer, dtype, builder.shape(cos)[:2]).broadcast_to(tokens).strides
    else:
        steps = (0, int(positions.rank < 2))  # a single position is the first token's
        positions = positions.broadcast_to(tokens)
    output = builder.new(x.shape, dtype, BY_TOKEN)
    builder.rotate(Rotary(x, output, rotation, positions, *steps))
    return output


@lowers("RotateHalves", domain=DOMAIN)
def rotate_halves(builder: Emitter, node: Node) -> None:
    """With an axis for the two halves, swapping them is a view, and the rest is one chain."""
    if builder.noted(node.output):  # with the queries
        return
    f, (x, cos, sin) = builder.apply, map(builder.view, node.reads)
    nodes, whole = _with_neighbour(builder, node, x)
    builder.nodes, (x, cos, sin) = nodes, map(_in_halves, (whole, cos, sin))
    swapped, signs = x.sliced(x.rank - 2, 1, 2, -1), builder.constant(np.array([[-1], [1]], FLOAT))
    term = f("Add", f("Mul", x, cos), f("Mul", f("Mul", swapped, signs), sin))
    result = reshaped(builder, computed(builder, x.shape, term, x.dtype), whole.shape)
    if len(nodes) == 1:
        builder.set(node.output, result)
    else:
        own, other = (builder.shape(each.output)[1] for each in nodes)
        builder.set(node.output, result.sliced(1, 0, own))
        builder.set(nodes[1].output, result.sliced(1, own, other))


def _with_neighbour(builder: Emitter, node: Node, x: View) -> tuple[tuple[Node, ...], View]:
    """Queries and keys that one product left side by side turn as one tensor of more heads."""
    tables = node.reads[1:]
    if x.rank == 4 and all(builder.shape(table)[-3:-2] in ((), (1,)) for table in tables):
        for other in builder.graph.consumers(tables[0]):
            keys = builder.noted(other.reads[0])
            is_alike = other.op_type == node.op_type and other.reads[1:] == tables
            if (
                is_alike
                and isinstance(keys, View)
                and keys.rank == 4
                and not builder.noted(other.output)
            ):
                shape = (x.shape[0], x.shape[1] + keys.shape[1], *x.shape[2:])
                if whole := side_by_side([x, keys], 1, shape):
                    return (node, other), whole
    return (node,), x


def _in_halves(view: View) -> View:
    (*outer, size), (*steps, step) = view.shape, view.strides
    return replace(view, shape=(*outer, 2, size // 2), strides=(*steps, size // 2 * step, step))
