"""ONNX's scaled dot-product attention."""

from collections.abc import Callable, Sequence

import numpy as np

from epkit_api.graph import Array, DType, Node, dtype_from_onnx
from epkit_cpu.reference.common.attending import (
    Scoring,
    Stage,
    attend,
    attend_and_report,
    merge_heads,
    split_heads,
)
from epkit_cpu.reference.interpreter import interpret
from epkit_cpu.reference.registry import implements


@implements("Attention")
def attention(
    node: Node,
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None = None,
    past_key: Array | None = None,
    past_value: Array | None = None,
    key_counts: Array | None = None,
) -> tuple[Array | None, ...]:
    attributes, is_packed = node.attributes, query.ndim == 3
    if is_packed:
        query = split_heads(query, attributes["q_num_heads"])
        key, value = (split_heads(x, attributes["kv_num_heads"]) for x in (key, value))
    positions = np.arange(query.shape[2])
    if past_key is not None and past_value is not None:
        positions += past_key.shape[2]
        key, value = np.concatenate([past_key, key], 2), np.concatenate([past_value, value], 2)
    total, used_value = key.shape[2], value
    stop: Array = np.array(total)
    if key_counts is not None:
        used_value = _without_padding(value, key_counts)
        stop = key_counts[:, None]
        positions = positions + stop - query.shape[2]
    # No window is wider than this, and a bound near the largest int64 must not wrap around.
    reach = total + query.shape[2]
    left = min(attributes["left_window_size"], reach)
    right = 0 if attributes["is_causal"] else min(attributes["right_window_size"], reach)
    scoring = Scoring(
        scale=attributes.get("scale"),
        softcap=attributes["softcap"],
        masks=[] if mask is None else [_padded(mask, total) if node.version >= 24 else mask],
        first=positions - left if left >= 0 else None,
        stop=np.minimum(stop, positions + right + 1) if right >= 0 else stop,
        precision=_precision(node),
    )
    if node.has_output(3):
        stage = Stage(attributes["qk_matmul_output_mode"])
        result, scores = attend_and_report(query, key, used_value, scoring, stage)
    else:
        result, scores = attend(query, key, used_value, scoring), None
    return merge_heads(result) if is_packed else result, key, value, scores


@implements("FlexAttention", domain="ai.onnx.preview")
def flex_attention(node: Node, query: Array, key: Array, value: Array, *captures: object) -> Array:
    scoring = Scoring(
        scale=node.attributes.get("scale"),
        precision=_precision(node),
        edit_scores=_modifier(node, "score_mod", captures),
        edit_weights=_modifier(node, "prob_mod", captures),
    )
    return attend(query, key, value, scoring)


def _modifier(node: Node, name: str, captures: Sequence[object]) -> Callable[[Array], Array] | None:
    def modify(scores: Array) -> Array:
        result: Array = interpret(node.bodies[name], [scores, *captures])[0]
        if (result.dtype, result.shape) != (scores.dtype, scores.shape):
            given, wanted = (f"{x.dtype}{list(x.shape)}" for x in (result, scores))
            raise ValueError(f"its {name} gives {given}, expected {wanted}")
        return result

    return modify if name in node.bodies else None


def _precision(node: Node) -> DType | None:
    number = node.attributes.get("softmax_precision")
    return None if number is None else dtype_from_onnx(number)


def _without_padding(value: Array, counts: Array) -> Array:
    """Padding may hold NaN, which a weight of zero would not cancel."""
    total = value.shape[2]
    if ((counts < 0) | (counts > total)).any():
        raise ValueError(f"nonpad_kv_seqlen is {counts.tolist()}, but there are {total} keys")
    is_used = np.arange(total) < counts[:, None]
    if is_used.all():
        return value
    return np.where(is_used[:, None, :, None], value, np.zeros((), value.dtype))


def _padded(mask: Array, total: int) -> Array:
    """A mask that covers too few keys hides the rest."""
    if not mask.ndim or mask.shape[-1] == total:
        return mask
    widths = [(0, 0)] * (mask.ndim - 1) + [(0, total - mask.shape[-1])]
    if mask.dtype == np.bool_:
        return np.pad(mask, widths)
    floats = mask.astype(np.float64 if mask.itemsize == 8 else np.float32, copy=False)
    return np.pad(floats, widths, constant_values=-np.inf)
