"""Microsoft's multi-head attention, with and without the projection of its input."""

from dataclasses import replace

from epkit_api.dims import Dim, Shape, equal, is_positive, maximum
from epkit_api.graph import DType, Node, Value
from epkit_api.lowering.builder import Decline
from epkit_api.lowering.chains import computed
from epkit_api.lowering.copies import carried, reshaped
from epkit_api.lowering.elements import FLOAT
from epkit_api.lowering.emitter import Emitter
from epkit_api.lowering.finishing import plus
from epkit_api.lowering.heads import appended, attended, merge_heads, scale_for, split_heads
from epkit_api.lowering.integers import counted, integer
from epkit_api.lowering.matrices import multiplied
from epkit_api.lowering.operators import lowers
from epkit_api.lowering.primitives import UNLIMITED, Scoring
from epkit_api.lowering.terms import Term
from epkit_api.ops.contrib import MICROSOFT
from epkit_api.ops.semantics.number_formats import finite_range
from epkit_api.ops.semantics.shared_buffers import past_length_position
from epkit_api.toolkit.views import View


@lowers("MultiHeadAttention", domain=MICROSOFT)
def multi_head_attention(builder: Emitter, node: Node) -> None:
    builder.float_type(node.reads[0], node.input(5))
    if node.has_output(3):
        raise Decline("its MultiHeadAttention gives no scores")
    parts = _by_head(builder, node)
    scale = scale_for(node.attributes["scale"] or None, parts[0].shape[3])
    query, key, value = _with_bias(builder, node, parts)
    present = [key, value]
    if past := [v for v in node.inputs[6:8] if v and (any(node.outputs[1:3]) or node.input(8))]:
        used = _rows_in_use(builder, node)
        present[0], key = _extended(builder, past[0], key, used)
        present[1], value = _extended(builder, past[1], value, used)
    scoring = _scoring(builder, node, scale, (*query.shape[:3], key.shape[2]), node.input(4))
    result = attended(builder, query, key, value, scoring)
    builder.set_all(node, merge_heads(builder, result), *present)


@lowers("Attention", domain=MICROSOFT)
def projected_attention(builder: Emitter, node: Node) -> None:
    (x, weights), bias, past = node.reads[:2], node.input(2), node.input(4)
    builder.float_type(x, weights, node.input(5))
    heads, columns = node.attributes["num_heads"], builder.shape(weights)[1]
    width = (node.attributes.get("qkv_hidden_sizes") or [columns // 3])[0]
    scale = scale_for(node.attributes["scale"] or None, width // heads)
    shape = (*builder.shape(x)[:2], columns)
    product = multiplied(builder, builder.view(x), builder.view(weights), shape)
    projected = builder.emitted(plus(builder, product, builder.view(bias)) if bias else product)
    cuts = (0, width), (width, width), (2 * width, columns - 2 * width)
    query, key, value = (split_heads(projected.sliced(2, *cut), heads) for cut in cuts)
    present = []
    if past is not None or node.has_output(1):
        new = replace(
            key, shape=(2, *key.shape), strides=(width * projected.strides[2], *key.strides)
        )
        used = _rows_in_use(builder, node)
        whole, filled = _extended(builder, past, new, used) if past else (new, new)
        present, (key, value) = [whole], (_item(filled, index) for index in range(2))
    scoring = _scoring(builder, node, scale, (*query.shape[:3], key.shape[2]), node.input(3))
    result = attended(builder, query, key, value, scoring)
    builder.set_all(node, merge_heads(builder, result), *present)


def _rows_in_use(builder: Emitter, node: Node) -> Dim | None:
    """How much of the past cache is filled, if it is a buffer with room to spare."""
    position = past_length_position(node)
    return None if position is None else builder.known(*builder.site(node).dims(position))


def _extended(builder: Emitter, past: Value, new: View, used: Dim | None) -> tuple[View, View]:
    """The present cache, and the part of it that is filled."""
    if used is None:
        present = appended(builder, builder.view(past), new)
        return present, present
    present, axis = carried(builder, past), new.rank - 2
    builder.copy(new, present.sliced(axis, used, new.shape[axis]))
    return present, present.sliced(axis, 0, used + new.shape[axis])


def _item(view: View, index: int) -> View:
    row = view.sliced(0, index, 1)
    return replace(row, shape=row.shape[1:], strides=row.strides[1:])


def _by_head(builder: Emitter, node: Node) -> list[View]:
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


def _with_bias(builder: Emitter, node: Node, parts: list[View]) -> list[View]:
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
        results.append(computed(builder, part.shape, builder.apply("Add", part, shift), part.dtype))
        start += heads * size
    return results + parts[count:]


def _scoring(
    builder: Emitter, node: Node, scale: float, scores: Shape, mask: Value | None
) -> Scoring:
    bias, dtype = builder.optional_view(node.input(5)), builder.dtype(node.reads[0])
    if mask is not None:
        shape, is_kept = _unpadded(builder, builder.view(mask), scores)
        term = builder.apply("Where", is_kept, 0.0, float(node.attributes["mask_filter_value"]))
        if bias is not None:
            shape = builder.site(node).broadcast(shape, bias.shape)
            term = builder.apply("Add", bias, term)
        bias = computed(builder, shape, _finite_in(builder, term, dtype), dtype)
    after = 0 if node.attributes["unidirectional"] else UNLIMITED
    return Scoring(scale=scale, bias=bias, start=scores[3] - scores[2], after=after)


def _finite_in(builder: Emitter, term: Term, dtype: DType) -> Term:
    """A penalty that overflowed would hide its key, and could leave a row empty."""
    return term if dtype == FLOAT else builder.apply("Max", term, float(finite_range(dtype)[0]))


def _unpadded(builder: Emitter, mask: View, scores: Shape) -> tuple[Shape, Term]:
    """Which keys are not padding, in a shape that broadcasts to the scores'."""
    f, (batches, _, queries, keys) = builder.apply, scores

    def number(view: View) -> Term:
        return f("Cast", view, dtype=FLOAT)

    if mask.rank == 4:
        mask = mask.sliced(2, keys - queries, queries).sliced(3, 0, keys)
    elif mask.rank > 1:
        mask = reshaped(builder, mask, (mask.shape[0], *[1] * (4 - mask.rank), *mask.shape[1:]))
    if mask.rank > 1:
        return mask.shape, f("Less", 0.0, number(mask))

    def part(start: Dim) -> Term:
        return number(reshaped(builder, mask.sliced(0, start, batches), (batches, 1, 1, 1)))

    places, excess = number(counted(builder, keys)), mask.shape[0] - 2 * batches
    is_kept = f("Less", places, part(0))
    if not builder.assumes(equal(mask.shape[0], batches)):
        has_starts = 1 - is_positive(maximum(excess, -excess))
        starts = f("Mul", part(batches * has_starts), number(integer(builder, has_starts)))
        is_kept = f("And", is_kept, f("LessOrEqual", starts, places))
    return (batches, 1, 1, keys), is_kept
