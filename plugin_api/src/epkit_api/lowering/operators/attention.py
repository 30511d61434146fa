"""Attention as exporters spell it out, and as ONNX's own operator."""

import math

from epkit_api.dims import Dim, equal, exact_quotient
from epkit_api.graph import ElementType, Node
from epkit_api.lowering.builder import Decline
from epkit_api.lowering.copies import dense, padded, reshaped, scalar
from epkit_api.lowering.elements import BOOL
from epkit_api.lowering.emitter import Emitter
from epkit_api.lowering.heads import appended, attended, merge_heads, scale_for, split_heads
from epkit_api.lowering.matrices import turned
from epkit_api.lowering.operators import lowers
from epkit_api.lowering.primitives import UNLIMITED, Scoring
from epkit_api.toolkit.raising import DOMAIN
from epkit_api.toolkit.views import View


@lowers("ScaledDotProduct", domain=DOMAIN)
def scaled_dot_product(builder: Emitter, node: Node) -> None:
    query, key, value, keep, bias, mask_bias = map(builder.optional_view, node.inputs)
    assert query and key and value
    if bias and mask_bias:
        bias = _sum_of(builder, bias, mask_bias)
    attributes, shape = node.attributes, builder.shape(node.output)
    batches, heads, queries, width = (1, 1, *shape)[-4:]
    key = turned(key) if attributes["key_is_turned"] else key
    (keys, depth), group = key.shape[-2:], attributes["group"]
    scoring = Scoring(
        scale=attributes["scale"],
        keep=keep,
        keep_is_inverted=attributes["mask_hides"],
        fill=attributes["fill"],
        bias=bias,
        rule="NAN_TO_ZERO" if attributes["nan_to_zero"] else "PLAIN",
    )
    output = attended(
        builder,
        query.broadcast_to((batches, heads, queries, depth)),
        key.broadcast_to((batches, heads // group, keys, depth)),
        value.broadcast_to((batches, heads // group, keys, width)),
        scoring,
        group,
    )
    builder.set(node.output, reshaped(builder, output, shape))


def _sum_of(builder: Emitter, first: View, second: View) -> View:
    """Layers that have the same two biases share it."""
    key = "sum of biases", first, second
    if (known := builder.noted(key)) is None:
        rank = max(first.rank, second.rank)
        shapes = ((1,) * (rank - view.rank) + view.shape for view in (first, second))
        shape = tuple(b if a == 1 else a for a, b in zip(*shapes, strict=True))
        known = builder.note(key, builder.new(shape, first.dtype))
        builder.map(builder.apply("Add", first, second), known)
    assert isinstance(known, View)
    return known


@lowers("Attention")
def attention(builder: Emitter, node: Node) -> None:
    attributes, counts = node.attributes, builder.optional_view(node.input(6))
    dtype = builder.float_type(*node.reads[:3], node.input(4), node.input(5))
    precision = attributes.get("softmax_precision", ElementType.FLOAT)
    if node.has_output(3) or precision != ElementType.FLOAT:
        raise Decline("its Attention has no other precision than float32, and gives no scores")
    query, key, value = map(builder.view, node.reads[:3])
    if is_packed := query.rank == 3:
        query = split_heads(query, attributes["q_num_heads"])
        key, value = (split_heads(x, attributes["kv_num_heads"]) for x in (key, value))
    if not isinstance(group := exact_quotient(query.shape[1], key.shape[1]), int):
        raise Decline("its Attention needs a fixed number of queries for each head of keys")
    start: Dim = 0
    if past := [builder.view(v) for v in node.inputs[4:6] if v]:
        start = past[0].shape[2]
        key, value = appended(builder, past[0], key), appended(builder, past[1], value)
    mask = builder.optional_view(node.input(3))
    if mask and mask.dtype not in (BOOL, dtype):
        raise Decline("the mask of its Attention must be boolean, or of the keys' type")
    if mask and mask.rank and node.version >= 24:
        mask = _covering(builder, mask, key.shape[2])
    scoring = Scoring(
        scale=scale_for(attributes.get("scale"), query.shape[3]),
        softcap=attributes["softcap"],
        keep=mask if mask and mask.dtype == BOOL else None,
        bias=mask if mask and mask.dtype != BOOL else None,
        ends=counts and dense(builder, counts),
        start=-UNLIMITED if counts else start,
        before=_window(attributes["left_window_size"]),
        after=0 if attributes["is_causal"] else _window(attributes["right_window_size"]),
    )
    result = attended(builder, query, key, value, scoring, group or 1)
    builder.set_all(node, merge_heads(builder, result) if is_packed else result, key, value)


def _covering(builder: Emitter, mask: View, keys: Dim) -> View:
    """A mask that is too short hides the other keys."""
    if builder.assumes(equal(mask.shape[-1], keys)):
        return mask
    amounts = [*[(0, 0)] * (mask.rank - 1), (0, keys - mask.shape[-1])]
    hidden = scalar(builder, 0 if mask.dtype == BOOL else -math.inf, mask.dtype)
    return padded(builder, mask, amounts, hidden)


def _window(size: int) -> int:
    return UNLIMITED if size < 0 else min(size, UNLIMITED)
