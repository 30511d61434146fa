"""Microsoft's multi-head attention, with and without the projection of its input."""

from epkit_api.dims import Dim, Shape, at_least
from epkit_api.graph import Node
from epkit_api.ops import work
from epkit_api.ops.checks.expectations import (
    divide_evenly,
    expect_elements,
    expect_one_of,
    expect_shape,
    expect_together,
    positive_attribute,
)
from epkit_api.ops.contrib import BYTES, define_contrib
from epkit_api.ops.definition import Inferred
from epkit_api.ops.semantics.shared_buffers import past_length_position
from epkit_api.ops.site import Site

_DEFAULTS = {"mask_filter_value": -10000.0, "scale": 0.0, "unidirectional": 0}
_ONLY_OFF = {"do_rotary": [0], "past_present_share_buffer": [0]}


def _projecting_work(node: Node) -> work.Work:
    """The product that gives queries, keys and values, and then the attention among them."""
    x = node.input(0)
    projection = work.elements(x) * work.size(node.input(1), -1)
    return work.multiplying(node, projection + 2 * work.written(node) * work.size(x, 1))


@define_contrib(
    "MultiHeadAttention",
    inputs="query key? value? bias? key_padding_mask?:int32 attention_bias? past_key? past_value? "
    "past_sequence_length?:int32 cache_indirection!",
    outputs="T T T T",
    required={"num_heads": int},
    defaults=_DEFAULTS,
    work=work.attending,
)
def multi_head_attention(site: Site) -> list[Inferred]:
    heads = positive_attribute(site, "num_heads")
    batch, length = site.shape(0, 3, 5)[:2]
    total, key_size, value_size = _keys_and_values(site, heads)
    expect_shape(
        site,
        3,
        (heads * (2 * key_size + value_size),),
        "the widths of query, key and value together",
    )
    expect_together(site, "past_key and past_value", 6, 7)
    capacity = total
    if site.has(6) and (site.node.has_output(1) or site.node.has_output(2) or site.has(8)):
        past = site.shape(6, 4)[2]
        expect_shape(
            site, 6, (batch, heads, past, key_size), "batch, heads, past length, head size"
        )
        expect_shape(
            site, 7, (batch, heads, past, value_size), "batch, heads, past length, head size"
        )
        total, capacity = _lengths(site, past, total)
    scores = (batch, heads, length, total)
    _check_masks(site, 4, 5, scores)
    return [
        (batch, length, heads * value_size),
        (batch, heads, capacity, key_size),
        (batch, heads, capacity, value_size),
        scores,
    ]


def _lengths(site: Site, past: Dim, new: Dim) -> tuple[Dim, Dim]:
    """How many keys are attended to, and how many rows the present cache has."""
    position = past_length_position(site.node)
    if position is None:
        return past + new, past + new
    expect_elements(site, position, 1)
    if not site.is_known(position):
        return site.fresh(1)[0], past
    (used,) = site.dims(position)
    message = "past_sequence_length is {}, but the cache has {} rows and there are {} new keys"
    for condition in (at_least(used, 0), at_least(past, used + new)):
        site.require(condition, message, used, past, new)
    return used + new, past


def _keys_and_values(site: Site, heads: int) -> Shape:
    """The number of new keys, and the head sizes of keys and values, in any of four layouts."""
    query = site.shape(0)
    batch = query[0]
    if len(query) == 5:
        if site.has(1) or site.has(2):
            site.fail("a packed query holds the key and the value, so they must be omitted")
        expect_shape(
            site, 0, (*query[:2], heads, 3, query[4]), "batch, sequence, heads, 3, head size"
        )
        return query[1], query[4], query[4]
    size = divide_evenly(site, query[2], heads, "the query's width")
    key = site.shape(1, 3, 4, 5)
    if len(key) == 5:
        if site.has(2):
            site.fail("a packed key holds the value, so that must be omitted")
        expect_shape(site, 1, (batch, key[1], heads, 2, size), "batch, keys, heads, 2, head size")
        return key[1], size, size
    width = site.shape(2, len(key))[-1]
    if len(key) == 4:
        expect_shape(site, 1, (batch, heads, key[2], size), "batch, heads, keys, head size")
        expect_shape(site, 2, (batch, heads, key[2], width), "batch, heads, keys, head size")
        return key[2], size, width
    expect_shape(site, 1, (batch, key[1], query[2]), "batch, keys, the query's width")
    expect_shape(site, 2, (batch, key[1], width), "batch, keys, width")
    return key[1], size, divide_evenly(site, width, heads, "the value's width")


@define_contrib(
    "Attention",
    inputs="input weights bias? mask_index?:int32 past? attention_bias? "
    "past_sequence_length?:int32",
    outputs="T T",
    required={"num_heads": int},
    # The rotated size means nothing while do_rotary is off.
    optional={"qkv_hidden_sizes": tuple, "rotary_embedding_dim": int},
    defaults=_DEFAULTS,
    supported={**_ONLY_OFF, "past_present_share_buffer": [0, 1]},
    work=_projecting_work,
)
def attention(site: Site) -> list[Inferred]:
    return _self_attention(site, mask=3, past=4, bias=5)


@define_contrib(
    "QAttention",
    inputs="input:A weight:B bias input_scale weight_scale mask_index?:int32 input_zero_point?:A "
    "weight_zero_point?:B past?",
    outputs="T T",
    types={"A": BYTES, "B": BYTES},
    required={"num_heads": int},
    defaults=_DEFAULTS,
    supported=_ONLY_OFF,
    work=_projecting_work,
)
def quantized_attention(site: Site) -> list[Inferred]:
    for of_input, of_weight in ((3, 4), (6, 7)):
        expect_elements(site, of_input, 1)
        expect_elements(site, of_weight, 1, site.shape(1, 2)[1])
    return _self_attention(site, mask=5, past=8, bias=None)


def _self_attention(site: Site, *, mask: int, past: int, bias: int | None) -> list[Inferred]:
    heads = positive_attribute(site, "num_heads")
    (batch, length, width), columns = site.shape(0, 3), site.shape(1, 2)[1]
    expect_shape(site, 1, (width, columns), "a row for each of the input's columns")
    expect_shape(site, 2, (columns,), "a value for each column of the weights")
    widths = site.attributes.get("qkv_hidden_sizes")
    if not widths:
        widths = [divide_evenly(site, columns, 3, "the weights' width")] * 3
    elif len(widths) != 3 or widths[0] != widths[1] or min(widths) < 1:
        site.fail("qkv_hidden_sizes is {}, expected 3 sizes, the first two equal", list(widths))
    else:
        site.same(sum(widths), columns, "the sum of qkv_hidden_sizes and the weights' width")
    key_size, value_size = (divide_evenly(site, w, heads, "a hidden size") for w in widths[1:])
    if site.has(past) or site.node.has_output(1):
        site.same(key_size, value_size, "with a cache, the head sizes of keys and values")
    before: Dim = site.shape(past, 5)[3] if site.has(past) else 0
    expect_shape(
        site, past, (2, batch, heads, before, key_size), "2, batch, heads, past length, head size"
    )
    total, capacity = _lengths(site, before, length)
    _check_masks(site, mask, bias, (batch, heads, length, total))
    return [(batch, length, widths[2]), (2, batch, heads, capacity, key_size)]


def _check_masks(site: Site, mask: int, bias: int | None, scores: Shape) -> None:
    batch, _, length, total = scores
    if bias is not None and site.has(bias):
        site.broadcast_to(site.shape(bias, 4), scores, "attention_bias")
    if not site.has(mask):
        return
    shape = site.shape(mask, 1, 2, 3, 4)
    if len(shape) == 1:
        counts = (batch, 2 * batch, 3 * batch + 2)
        message = "the mask has {} elements, expected {}, {} or {}"
        expect_one_of(site, shape[0], counts, message, shape[0], *counts)
    elif len(shape) == 4:
        expect_shape(site, mask, (batch, 1, shape[2], shape[2]), "batch, 1, positions, positions")
        message = "the mask covers {} positions, but there are {}"
        site.require(at_least(shape[2], total), message, shape[2], total)
    else:
        wanted = (batch, total) if len(shape) == 2 else (batch, length, total)
        site.broadcast_to(shape, wanted, "the mask")
