"""GroupQueryAttention: a decoder's self-attention, with its rotation and its cache."""

from epkit_api.dims import Dim, Shape, at_least, maximum
from epkit_api.ops import work
from epkit_api.ops.checks.expectations import (
    divide_evenly,
    expect_elements,
    expect_one_of,
    expect_shape,
    expect_together,
    positive_attribute,
)
from epkit_api.ops.contrib import define_contrib
from epkit_api.ops.definition import Inferred
from epkit_api.ops.site import Site

QUERY, KEY, VALUE, PAST_KEY, PAST_VALUE, SEQLENS_K, TOTAL_LENGTH, COS, SIN = range(9)
POSITION_IDS, BIAS, HEAD_SINK, K_SCALE, V_SCALE, Q_NORM, K_NORM, QUERY_SEQLENS = range(9, 17)


@define_contrib(
    "GroupQueryAttention",
    inputs="query key? value? past_key? past_value? seqlens_k:int32 total_sequence_length:int32 "
    "cos_cache? sin_cache? position_ids?:int64 attention_bias? head_sink? k_scale! v_scale! "
    "q_norm_weight? k_norm_weight? query_seqlens?:int32",
    outputs="T T T T",
    required={"num_heads": int, "kv_num_heads": int},
    optional={"q_norm_epsilon": float, "k_norm_epsilon": float},
    defaults={
        "causal": 1,
        "do_rotary": 0,
        "local_window_size": -1,
        "qk_norm_epsilon": 1e-6,
        "qk_output": 0,
        "rotary_interleaved": 0,
        "scale": 0.0,
        "sliding_window_cache": 0,
        "smooth_softmax": -1,
        "softcap": 0.0,
    },
    supported={
        "causal": [0, 1],
        "k_quant_type": ["NONE"],
        "kv_cache_bit_width": [0],
        "qk_output": [0, 1, 2],
        "v_quant_type": ["NONE"],
    },
    work=work.attending,
)
def group_query_attention(site: Site) -> list[Inferred]:
    _check_options(site)
    heads, kv_heads = (
        positive_attribute(site, "num_heads"),
        positive_attribute(site, "kv_num_heads"),
    )
    divide_evenly(site, heads, kv_heads, "num_heads")
    batch, length, width = site.shape(QUERY, 3)
    packed_heads = heads if site.has(KEY) else heads + 2 * kv_heads
    size = divide_evenly(site, width, packed_heads, "the query's width")
    if site.has(KEY):
        # With no new keys, the layer attends to a cache that another layer has filled.
        new = site.shape(KEY, 3)[1]
        lengths = (length, 0) if site.has(PAST_KEY) else (length,)
        expect_one_of(site, new, lengths, "there are {} new keys for {} queries", new, length)
        for index in (KEY, VALUE):
            expect_shape(
                site,
                index,
                (batch, new, kv_heads * size),
                "batch, sequence, kv_num_heads * head size",
            )
    past: Dim = site.shape(PAST_KEY, 4)[2] if site.has(PAST_KEY) else 0
    for index in (PAST_KEY, PAST_VALUE):
        expect_shape(
            site,
            index,
            (batch, kv_heads, past, size),
            "batch, kv_num_heads, past length, head size",
        )
    for index, count in ((SEQLENS_K, batch), (QUERY_SEQLENS, batch), (TOTAL_LENGTH, 1)):
        expect_elements(site, index, count)
    expect_shape(site, HEAD_SINK, (heads,), "a score for each head")
    for index in (Q_NORM, K_NORM):
        expect_shape(site, index, (size,), "the head size")
    if site.attributes["do_rotary"]:
        _check_rotation(site, (batch, length), size)
    (total,) = site.dims(TOTAL_LENGTH) if site.is_known(TOTAL_LENGTH) else site.fresh(1)
    site.require(at_least(total, 0), "total_sequence_length is {}", total)
    scores = (batch, heads, length, total)
    if site.has(BIAS):
        bias = site.shape(BIAS, 4)
        site.broadcast_to(bias[:3], scores[:3], "the front of attention_bias")
        site.same(bias[3], total, "the width of attention_bias and total_sequence_length")
    present = (batch, kv_heads, _capacity(site, past, total), size)
    return [(batch, length, heads * size), present, present, scores]


def _capacity(site: Site, past: Dim, total: Dim) -> Dim:
    """The cache grows to the total length, unless it is a buffer that has room to spare."""
    if site.attributes["sliding_window_cache"]:
        window = positive_attribute(site, "local_window_size")
        message = "the cache holds {} positions, fewer than the window's {}"
        site.require(at_least(past, window), message, past, window)
        return past
    if not site.is_known(TOTAL_LENGTH):
        return total if past == 0 else site.fresh(1)[0]
    return maximum(total, past)


def _check_rotation(site: Site, tokens: Shape, size: Dim) -> None:
    if not site.has(COS) or not site.has(SIN):
        site.fail("do_rotary needs cos_cache and sin_cache")
    table = site.shape(COS, 2)
    expect_shape(site, SIN, table, "that of cos_cache")
    message = "cos_cache rotates {} elements, but a head has only {}"
    site.require(at_least(size, 2 * table[1]), message, 2 * table[1], size)
    if site.has(POSITION_IDS):
        expect_shape(site, POSITION_IDS, tokens, "batch, sequence")


def _check_options(site: Site) -> None:
    attributes = site.attributes
    expect_together(site, "key and value", KEY, VALUE)
    expect_together(site, "past_key and past_value", PAST_KEY, PAST_VALUE)
    expect_together(site, "q_norm_weight and k_norm_weight", Q_NORM, K_NORM)
    if not attributes["causal"] and (
        attributes["local_window_size"] >= 0 or site.has(QUERY_SEQLENS)
    ):
        site.fail("local_window_size and query_seqlens need causal=1")
    if site.node.has_output(3) and not attributes["qk_output"]:
        site.fail("output_qk needs qk_output=1 or 2")
    if site.node.has_output(3) and attributes["sliding_window_cache"]:
        site.fail("output_qk cannot be used with sliding_window_cache")
