"""Attention as exporters spell it out, and as ONNX's own operator."""

from onnx import TensorProto

from epkit_api import Node
from epkit_api.dims import equal, exact_quotient
from epkit_api.toolkit.raising import DOMAIN
from epkit_cpu.lowering.attending import (
    UNLIMITED,
    Scoring,
    appended,
    attend,
    merge_heads,
    scale_for,
    split_heads,
)
from epkit_cpu.lowering.builder import FLOAT, Builder
from epkit_cpu.lowering.chain import BOOL
from epkit_cpu.lowering.copies import dense, reshaped
from epkit_cpu.lowering.registry import Decline, lowers


@lowers("ScaledDotProduct", domain=DOMAIN)
def scaled_dot_product(builder: Builder, node: Node) -> None:
    query, key, value, keep, bias = (builder.view(v) if v else None for v in node.inputs)
    assert query and key and value
    attributes, shape = node.attributes, builder.shape(node.output)
    batches, heads, queries, width = (1, 1, *shape)[-4:]
    if attributes["key_is_turned"]:
        key = key.transposed((*range(key.rank - 2), key.rank - 1, key.rank - 2))
    (keys, depth), group = key.shape[-2:], attributes["group"]
    scoring = Scoring(
        scale=attributes["scale"],
        keep=keep,
        keep_is_inverted=attributes["mask_hides"],
        fill=attributes["fill"],
        bias=bias,
        rule="NAN_TO_ZERO" if attributes["nan_to_zero"] else "PLAIN",
    )
    output = attend(
        builder,
        query.broadcast_to((batches, heads, queries, depth)),
        key.broadcast_to((batches, heads // group, keys, depth)),
        value.broadcast_to((batches, heads // group, keys, width)),
        scoring,
        group,
    )
    builder.set(node.output, reshaped(builder, output, shape))


@lowers("Attention")
def attention(builder: Builder, node: Node) -> None:
    attributes, mask, counts = node.attributes, node.input(3), node.input(6)
    builder.require_floats(*node.reads[:3], node.input(4), node.input(5))
    precision = attributes.get("softmax_precision", TensorProto.FLOAT)
    if node.has_output(3) or precision != TensorProto.FLOAT:
        raise Decline
    query, key, value = (builder.view(v) for v in node.reads[:3])
    is_packed = query.rank == 3
    if is_packed:
        query = split_heads(query, attributes["q_num_heads"])
        key, value = (split_heads(x, attributes["kv_num_heads"]) for x in (key, value))
    past = [builder.view(v) for v in node.inputs[4:6] if v is not None]
    start = past[0].shape[2] if past else 0
    group = exact_quotient(query.shape[1], key.shape[1]) if key.shape[1] != 0 else None
    scale = scale_for(attributes.get("scale"), query.shape[3])
    masks = None if mask is None else builder.view(mask)
    if not isinstance(group, int) or (masks and masks.dtype not in (FLOAT, BOOL)):
        raise Decline
    # Since opset 24, a mask that is too short hides the other keys.
    may_be_short = masks and masks.rank and node.version >= 24
    if (
        masks
        and may_be_short
        and not builder.facts.assume(equal(masks.shape[-1], start + key.shape[2]))
    ):
        raise Decline
    if past:
        key, value = appended(builder, past[0], key), appended(builder, past[1], value)
    scoring = Scoring(
        scale=scale,
        softcap=attributes["softcap"],
        keep=masks if masks and masks.dtype == BOOL else None,
        bias=masks if masks and masks.dtype == FLOAT else None,
        ends=None if counts is None else dense(builder, builder.view(counts)),
        start=start if counts is None else -UNLIMITED,
        before=_window(attributes["left_window_size"]),
        after=0 if attributes["is_causal"] else _window(attributes["right_window_size"]),
    )
    result = attend(builder, query, key, value, scoring, group or 1)
    builder.set_all(node, merge_heads(builder, result) if is_packed else result, key, value)


def _window(size: int) -> int:
    return UNLIMITED if size < 0 else min(size, UNLIMITED)
