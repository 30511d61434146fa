"""Microsoft's multi-head attention, with and without the projection of its input."""

from dataclasses import replace

from epkit_api import Node, Value
from epkit_api.dims import Dim, Shape, equal
from epkit_api.ops.contrib import MICROSOFT
from epkit_api.toolkit.views import View
from epkit_cpu.lowering.attending import (
    UNLIMITED,
    Scoring,
    appended,
    attend,
    merge_heads,
    scale_for,
    split_heads,
)
from epkit_cpu.lowering.builder import Builder
from epkit_cpu.lowering.chain import Term, apply, computed
from epkit_cpu.lowering.copies import dense, reshaped
from epkit_cpu.lowering.operators.matmul import matrix_product
from epkit_cpu.lowering.packing import packed
from epkit_cpu.lowering.registry import Decline, lowers


@lowers("MultiHeadAttention", domain=MICROSOFT)
def multi_head_attention(builder: Builder, node: Node) -> None:
    builder.require_floats(node.reads[0])
    if node.has_output(3):
        raise Decline
    parts = _by_head(builder, node)
    scale = scale_for(node.attributes["scale"] or None, parts[0].shape[3])
    query, key, value = _with_bias(builder, node, parts)
    if node.input(6) and any(node.outputs[1:3]):
        past = [builder.view(v) for v in node.inputs[6:8] if v]
        key, value = appended(builder, past[0], key), appended(builder, past[1], value)
    scoring = _scoring(builder, node, scale, (*query.shape[:3], key.shape[2]), node.input(4))
    result = attend(builder, query, key, value, scoring)
    builder.set_all(node, merge_heads(builder, result), key, value)


@lowers("Attention", domain=MICROSOFT)
def projected_attention(builder: Builder, node: Node) -> None:
    (x, weights), bias, past = node.reads[:2], node.input(2), node.input(4)
    builder.require_floats(x)
    heads, columns = node.attributes["num_heads"], builder.shape(weights)[1]
    width = (node.attributes.get("qkv_hidden_sizes") or [columns // 3])[0]
    scale = scale_for(node.attributes["scale"] or None, width // heads)
    right = packed(builder, weights, lambda view: view, ("matrix", False))
    shape = (*builder.shape(x)[:2], columns)
    product = matrix_product(builder, node, builder.view(x), right, shape)
    shift = None if bias is None else dense(builder, builder.view(bias))
    projected = replace(product, bias=shift).emit(builder)
    cuts = (0, width), (width, width), (2 * width, columns - 2 * width)
    query, key, value = (split_heads(projected.sliced(2, *cut), heads) for cut in cuts)
    present = []
    if past is not None or node.has_output(1):
        new = replace(key, shape=(2, *key.shape), strides=(width, *key.strides))
        present = [new if past is None else appended(builder, builder.view(past), new)]
        key, value = (_item(present[0], index) for index in range(2))
    scoring = _scoring(builder, node, scale, (*query.shape[:3], key.shape[2]), node.input(3))
    result = attend(builder, query, key, value, scoring)
    builder.set_all(node, merge_heads(builder, result), *present)


def _item(view: View, index: int) -> View:
    row = view.sliced(0, index, 1)
    return replace(row, shape=row.shape[1:], strides=row.strides[1:])


def _by_head(builder: Builder, node: Node) -> list[View]:
    parts: list[View] = []
    for view in (builder.view(v) for v in node.inputs[:3] if v is not None):
        if view.rank == 5:
            stacked = view.transposed((3, 0, 2, 1, 4))
            parts += [_item(stacked, index) for index in range(3 - len(parts))]
        else:
            parts.append(
                view if view.rank == 4 else split_heads(view, node.attributes["num_heads"])
            )
    return parts


def _with_bias(builder: Builder, node: Node, parts: list[View]) -> list[View]:
    """Keys and values of rank 4 come from a cache, and already have their bias."""
    bias, key = node.input(3), node.input(1)
    if bias is None:
        return parts
    count = 1 if key is not None and len(builder.shape(key)) == 4 else 3
    start: Dim = 0
    results = []
    for part in parts[:count]:
        _, heads, _, size = part.shape
        shift = reshaped(
            builder, builder.view(bias).sliced(0, start, heads * size), (heads, 1, size)
        )
        results.append(computed(builder, part.shape, apply("ADD", part, shift)))
        start += heads * size
    return results + parts[count:]


def _scoring(
    builder: Builder, node: Node, scale: float, scores: Shape, mask: Value | None
) -> Scoring:
    given = node.input(5)
    bias = None if given is None else builder.view(given)
    if mask is not None:
        shape, term = _penalties(builder, node, builder.view(mask), scores)
        if bias is not None:
            shape, term = builder.site(node).broadcast(shape, bias.shape), apply("ADD", bias, term)
        bias = term if isinstance(term, View) else computed(builder, shape, term)
    after = 0 if node.attributes["unidirectional"] else UNLIMITED
    return Scoring(scale=scale, bias=bias, start=scores[3] - scores[2], after=after)


def _penalties(builder: Builder, node: Node, mask: View, scores: Shape) -> tuple[Shape, Term]:
    """What is added to the scores of padding, in a shape that broadcasts to theirs."""
    (batches, _, queries, keys), penalty = scores, node.attributes["mask_filter_value"]
    if mask.rank == 1:
        mask, output = dense(builder, mask), builder.new((batches, 1, 1, keys))
        is_ends = builder.facts.assume(equal(mask.shape[0], batches))
        has_starts = not is_ends and builder.facts.assume(equal(mask.shape[0], 2 * batches))
        builder.emit(
            "penalize_padding",
            starts=mask.sliced(0, batches, batches) if has_starts else None,
            ends=mask,
            output=output,
            batches=batches,
            keys=keys,
            penalty=penalty,
        )
        return output.shape, output
    if mask.rank == 4:
        mask = mask.sliced(2, keys - queries, queries).sliced(3, 0, keys)
    else:
        mask = reshaped(builder, mask, (mask.shape[0], *[1] * (4 - mask.rank), *mask.shape[1:]))
    return mask.shape, apply("WHERE", apply("LESS", 0.0, mask), 0.0, penalty)
