"""Rotary position embeddings, ONNX's and Microsoft's."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from epkit_api import Node, Value
from epkit_api.dims import Dim, maximum, product
from epkit_api.ops.contrib import MICROSOFT
from epkit_api.toolkit.raising import DOMAIN
from epkit_api.toolkit.views import View, dense_strides
from epkit_cpu.lowering.attending import matrices, merge_heads, split_heads
from epkit_cpu.lowering.builder import FLOAT, Builder
from epkit_cpu.lowering.chain import apply, computed
from epkit_cpu.lowering.copies import dense, reshaped, with_adjacent
from epkit_cpu.lowering.registry import lowers


def rotation(builder: Builder, tables: Sequence[Value | None], interleaved: int) -> dict[str, Any]:
    """The kernels' Rotation argument, from the cosines and the sines."""
    cos, sin = (dense(builder, builder.view(table)) for table in tables if table)
    return {
        "cos": cos,
        "sin": sin,
        "rows": product(cos.shape[:-1]),
        "pairs": cos.shape[-1],
        "interleaved": int(bool(interleaved)),
    }


@lowers("RotaryEmbedding")
@lowers("RotaryEmbedding", domain=MICROSOFT)
def rotary_embedding(builder: Builder, node: Node) -> None:
    tables = node.reads[2:4] if node.domain else node.reads[1:3]
    positions = node.input(1 if node.domain else 3)
    builder.require_floats(node.reads[0], *tables)
    shape, table = builder.shape(node.output), builder.shape(tables[0])
    x = with_adjacent(builder, builder.view(node.reads[0]))
    if x.rank == 3:
        x = split_heads(
            x, node.attributes.get("num_heads") or shape[2] // maximum(2 * table[-1], 1)
        )
    batches, heads, tokens, size = x.shape
    output = builder.new(x.shape, order=(0, 2, 1, 3))
    given = None if positions is None else builder.view(positions)
    steps: Sequence[Dim]
    if given is None:  # the tables have a row for each token
        front = table[:2]
        rows = View(x.buffer, x.dtype, front, dense_strides(front))
        steps = rows.broadcast_to((batches, tokens)).strides
    else:
        steps = (0, int(given.rank < 2))  # a single position is the first token's
        given = given.broadcast_to((batches, tokens))
    builder.emit(
        "rotate",
        input=matrices(x),
        output=matrices(output),
        rotation=rotation(builder, tables, node.attributes["interleaved"]),
        positions=given and {"data": given, "batch": given.strides[0], "row": given.strides[1]},
        batch_step=steps[0],
        token_step=steps[1],
        batches=batches,
        heads=heads,
        tokens=tokens,
        size=size,
    )
    builder.set(node.output, output if len(shape) == 4 else merge_heads(builder, output))


@lowers("RotateHalves", domain=DOMAIN)
def rotate_halves(builder: Builder, node: Node) -> None:
    """With an axis for the two halves, swapping them is a view, and the rest is one chain."""
    x, cos, sin = (_in_halves(builder.view(value)) for value in node.reads)
    swapped, signs = x.sliced(x.rank - 2, 1, 2, -1), View.of(np.array([[-1], [1]], FLOAT))
    term = apply("ADD", apply("MUL", x, cos), apply("MUL", apply("MUL", swapped, signs), sin))
    result = computed(builder, x.shape, term)
    builder.set(node.output, reshaped(builder, result, builder.shape(node.output)))


def _in_halves(view: View) -> View:
    (*outer, size), (*steps, step) = view.shape, view.strides
    return replace(view, shape=(*outer, 2, size // 2), strides=(*steps, size // 2 * step, step))
