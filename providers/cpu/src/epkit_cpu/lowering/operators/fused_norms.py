"""Microsoft's normalizations that come with the sums or the lookups before them."""

from typing import Any

import numpy as np

from epkit_api import Node, Value
from epkit_api.ops.contrib import MICROSOFT
from epkit_api.toolkit.views import View
from epkit_cpu.lowering.builder import Builder
from epkit_cpu.lowering.chain import apply, computed
from epkit_cpu.lowering.copies import dense
from epkit_cpu.lowering.epilogue import Product
from epkit_cpu.lowering.operators.rows import normalize
from epkit_cpu.lowering.registry import Decline, lowers


@lowers("SkipLayerNormalization", "SkipSimplifiedLayerNormalization", domain=MICROSOFT)
def skip_layer_norm(builder: Builder, node: Node) -> None:
    builder.require_floats(*node.reads)
    if node.has_output(1) or node.has_output(2):
        raise Decline
    centre = node.op_type == "SkipLayerNormalization"
    beta, bias = (node.input(3), node.input(4)) if centre else (None, node.input(3))
    total = _sum_in_epilogue(builder, node, bias) or _sum_in_chain(builder, node, bias)
    epsilon, axes = node.attributes["epsilon"], [total.rank - 1]
    result = normalize(builder, total, axes, node.reads[2], beta, epsilon=epsilon, centre=centre)
    builder.set_all(node, result, None, None, total)


def _sum_in_epilogue(builder: Builder, node: Node, bias: Value | None) -> View | None:
    x, skip = node.reads[:2]
    if x is skip or x.shape != skip.shape or (bias is not None and bias.constant is None):
        return None
    for own, other in ((x, skip), (skip, x)):
        product = builder.pending(own, Product)
        if product and bias is not None and bias.constant is not None:
            shift = product.per_column(bias.constant.read())
            product = None if shift is None else product.affine(node, None, shift)
        if product and (extended := product.plus(node, builder.view(other))):
            builder.nodes = extended.nodes
            total = extended.emit(builder)
            builder.nodes = (node,)
            return total
    return None


def _sum_in_chain(builder: Builder, node: Node, bias: Value | None) -> View:
    x, skip = (builder.view(value) for value in node.reads[:2])
    term = apply("ADD", x, skip)
    if bias is not None:
        term = apply("ADD", term, builder.view(bias))
    return computed(builder, x.shape, term)


@lowers("EmbedLayerNormalization", domain=MICROSOFT)
def embed_layer_norm(builder: Builder, node: Node) -> None:
    builder.require_floats(*node.inputs[2:7])
    words, segments, word_table, position_table, segment_table, gamma, beta, mask, positions = map(
        node.input, range(9)
    )
    batches, tokens = builder.shape(node.reads[0])
    total = builder.new((batches, tokens, builder.site(node).shape(2)[1]))

    def lookup(table: Value, ids: Value | None) -> dict[str, Any]:
        rows = dense(builder, builder.view(table))
        given = ids and dense(builder, builder.view(ids)).broadcast_to((batches, tokens))
        stride = given.strides[0] if given else 0
        return {"table": rows, "rows": rows.shape[0], "ids": given, "batch_stride": stride}

    pairs = (word_table, words), (position_table, positions), (segment_table, segments)
    lookups = [lookup(table, ids) for table, ids in pairs if table is not None]
    lengths = builder.new((batches,), np.dtype(np.int32))
    builder.emit(
        "embed",
        output=total,
        mask=mask and dense(builder, builder.view(mask)),
        lengths=lengths,
        batches=batches,
        tokens=tokens,
        width=total.shape[2],
        count=len(lookups),
        lookups=lookups,
    )
    epsilon = node.attributes["epsilon"]
    result = normalize(builder, total, [2], gamma, beta, epsilon=epsilon, centre=True)
    builder.set_all(node, result, lengths, total)
