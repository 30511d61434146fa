"""SparseAttention: causal attention in which each block of queries sees some blocks of keys."""

from epkit_api.dims import at_least
from epkit_api.ops import work
from epkit_api.ops.checks.expectations import (
    divide_evenly,
    expect_elements,
    expect_shape,
    expect_together,
    positive_attribute,
)
from epkit_api.ops.contrib import define_contrib
from epkit_api.ops.definition import Inferred
from epkit_api.ops.site import Site


@define_contrib(
    "SparseAttention",
    inputs="query key? value? past_key past_value block_row_indices:int32 block_col_indices:int32 "
    "total_sequence_length:int32 key_total_sequence_lengths:int32 cos_cache? sin_cache?",
    outputs="T T T",
    required={"num_heads": int, "kv_num_heads": int, "sparse_block_size": int},
    defaults={"do_rotary": 0, "rotary_interleaved": 0, "scale": 0.0},
    work=work.attending,
)
def sparse_attention(site: Site) -> list[Inferred]:
    positive_attribute(site, "sparse_block_size")
    heads, kv_heads = (positive_attribute(site, name) for name in ("num_heads", "kv_num_heads"))
    divide_evenly(site, heads, kv_heads, "num_heads")
    expect_together(site, "key and value", 1, 2)
    batch, length, width = site.shape(0, 3)
    packed_heads = heads if site.has(1) else heads + 2 * kv_heads
    size = divide_evenly(site, width, packed_heads, "the query's width")
    cache = (batch, kv_heads, site.shape(3, 4)[2], size)
    for index in (1, 2):
        expect_shape(site, index, (batch, length, kv_heads * size), "batch, sequence, width")
        expect_shape(site, index + 2, cache, "batch, kv_num_heads, capacity, head size")
    layouts = site.same(site.shape(5, 2)[0], site.shape(6, 2)[0], "the numbers of layouts")
    divide_evenly(site, heads, layouts, "num_heads")
    expect_elements(site, 7, 1)
    expect_elements(site, 8, batch)
    if site.attributes["do_rotary"]:
        site.same(site.shape(9, 2)[1], site.shape(10, 2)[1], "the widths of the rotary tables")
        site.require(at_least(size, 2 * site.shape(9)[1]), "cos_cache is too wide for a head")
    return [(batch, length, heads * size), cache, cache]
