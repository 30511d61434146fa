"""Attention as exporters spell it out, and as ONNX's own operator."""

from onnx import TensorProto

from epkit_api import Node
from epkit_api.dims import exact_quotient
from epkit_api.toolkit.raising import DOMAIN
from epkit_cuda.lowering.attending import Scoring, attend, merge_heads, split_heads
from epkit_cuda.lowering.builder import Builder
from epkit_cuda.lowering.copies import joined, reshaped
from epkit_cuda.lowering.elements import BOOL
from epkit_cuda.lowering.products import turned
from epkit_cuda.lowering.registry import Decline, lowers


@lowers("ScaledDotProduct", domain=DOMAIN)
def scaled_dot_product(builder: Builder, node: Node) -> None:
    query, key, value, mask, bias = map(builder.optional_view, node.inputs)
    assert query and key and value
    attributes, shape = node.attributes, builder.shape(node.output)
    if attributes["key_is_turned"]:
        key = turned(key)
    (batches, heads), group = (1, 1, *shape)[-4:-2], attributes["group"]
    query = query.broadcast_to((batches, heads, *query.shape[-2:]))
    key, value = (x.broadcast_to((batches, heads // group, *x.shape[-2:])) for x in (key, value))
    scoring = Scoring(
        scale=attributes["scale"],
        undefined="ALWAYS_ZERO" if attributes["nan_to_zero"] else "STAYS_NAN",
        mask=mask,
        mask_hides=attributes["mask_hides"],
        fill=attributes["fill"],
        bias=bias,
    )
    result = attend(builder, query, key, value, group, scoring)
    builder.set(node.output, reshaped(builder, result, shape))


@lowers("Attention")
def attention(builder: Builder, node: Node) -> None:
    attributes = node.attributes
    if (
        node.has_output(3)
        or node.input(6)
        or attributes.get("softmax_precision", TensorProto.FLOAT) != TensorProto.FLOAT
        or max(attributes["left_window_size"], attributes["right_window_size"]) >= 0
    ):
        raise Decline(
            "its Attention has no windows, key counts, other precision or output of scores"
        )
    dtype = builder.float_type(*node.reads[:3], node.input(4), node.input(5))
    query, key, value = (builder.view(v) for v in node.reads[:3])
    if is_packed := query.rank == 3:
        query = split_heads(builder, query, attributes["q_num_heads"])
        key, value = (split_heads(builder, x, attributes["kv_num_heads"]) for x in (key, value))
    group = exact_quotient(query.shape[1], key.shape[1])
    if not isinstance(group, int) or group < 1:
        raise Decline("its Attention needs a fixed number of queries for each head of keys")

    pasts = [builder.view(past) for past in node.inputs[4:6] if past]
    start = pasts[0].shape[2] if pasts else 0
    if pasts:
        key, value = (
            joined(
                builder,
                [old, new],
                2,
                (*new.shape[:2], start + new.shape[2], new.shape[3]),
                (0, 1, 2, 3),
            )
            for old, new in zip(pasts, (key, value), strict=True)
        )
    mask = builder.optional_view(node.input(3))
    # Since opset 24 a mask may be too short, and then hides the other keys.
    may_be_short = mask and mask.rank and node.version >= 24 and mask.shape[-1] != key.shape[2]
    if mask and (may_be_short or mask.dtype not in (BOOL, dtype)):
        raise Decline(
            "the mask of its Attention must be known to cover the keys, and of their type"
        )
    scoring = Scoring(
        scale=attributes.get("scale"),
        mask=mask if mask and mask.dtype == BOOL else None,
        bias=mask if mask and mask.dtype != BOOL else None,
        softcap=attributes["softcap"],
        is_causal=bool(attributes["is_causal"]),
        start=start,
    )
    result = attend(builder, query, key, value, group, scoring)
    results = merge_heads(builder, result) if is_packed else result, key, value
    for output, view in zip(node.outputs, results, strict=False):
        builder.set(output, view)
