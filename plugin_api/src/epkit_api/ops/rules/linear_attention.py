"""Attention as a recurrence over a matrix for each head, ONNX's and Microsoft's."""

from epkit_api.dims import Dim, at_least
from epkit_api.graph import DType, Node
from epkit_api.ops.checks.expectations import (
    divide_evenly,
    expect_one_of,
    expect_shape,
    positive_attribute,
)
from epkit_api.ops.contrib import FLOATS, define_contrib
from epkit_api.ops.definition import Inferred, define
from epkit_api.ops.site import Site

_UPDATE_RULES = ("linear", "gated", "delta", "gated_delta")


def _dtypes(node: Node) -> list[DType | None]:
    query = node.reads[0]
    state = node.input(3) or query
    return [query.dtype, state.dtype, state.dtype]


@define("LinearAttention", dtypes=_dtypes)
def linear_attention(site: Site) -> list[Inferred]:
    query_heads, key_heads = (
        positive_attribute(site, "q_num_heads"),
        positive_attribute(site, "kv_num_heads"),
    )
    if not site.attributes["v_num_heads"]:
        divide_evenly(site, query_heads, key_heads, "q_num_heads")
        return _shapes(site, query_heads, key_heads, key_heads)
    site.same(query_heads, key_heads, "with v_num_heads, q_num_heads and kv_num_heads")
    return _shapes(site, query_heads, key_heads, positive_attribute(site, "v_num_heads"))


@define_contrib(
    "LinearAttention",
    inputs="query key value past_state?:S decay? beta?",
    outputs="T S",
    types={"S": FLOATS},
    required={"q_num_heads": int, "kv_num_heads": int},
    optional={"chunk_size": int},  # a hint, which does not change the result
    defaults={"scale": 0.0, "update_rule": "gated_delta"},
    supported={"state_window": [0]},
    dtypes=_dtypes,
)
def microsoft_linear_attention(site: Site) -> list[Inferred]:
    query_heads, heads = (
        positive_attribute(site, "q_num_heads"),
        positive_attribute(site, "kv_num_heads"),
    )
    divide_evenly(site, max(query_heads, heads), min(query_heads, heads), "the larger head count")
    key_size = divide_evenly(site, site.shape(0, 3)[2], query_heads, "the query's width")
    key_heads = divide_evenly(site, site.shape(1, 3)[2], key_size, "the key's width")
    return _shapes(site, query_heads, key_heads, heads)


def _shapes(site: Site, query_heads: int, key_heads: Dim, heads: int) -> list[Inferred]:
    """`heads` counts those of the value and the state."""
    rule = site.attributes["update_rule"]
    if rule not in _UPDATE_RULES:
        site.fail("update_rule is '{}', expected one of {}", rule, ", ".join(_UPDATE_RULES))
    for index, name, word in ((4, "decay", "gated"), (5, "beta", "delta")):
        if site.has(index) != (word in rule):
            site.fail("the rule '{}' {} {}", rule, "needs" if word in rule else "takes no", name)
    (batch, length, query_width), value_width = site.shape(0, 3), site.shape(2, 3)[2]
    divide_evenly(site, heads, key_heads, "the value's head count")
    key_size = divide_evenly(site, query_width, query_heads, "the query's width")
    value_size = divide_evenly(site, value_width, heads, "the value's width")
    site.require(at_least(key_size * value_size, 1), "its heads must not be empty")
    state = (heads, key_size, value_size)
    expect_shape(
        site, 1, (batch, length, key_heads * key_size), "batch, sequence, heads * key size"
    )
    expect_shape(site, 2, (batch, length, value_width), "batch, sequence, heads * value size")
    expect_shape(site, 3, (batch, *state), "batch, heads, key size, value size")
    for index, widths in ((4, (heads, heads * key_size)), (5, (heads, 1))):
        if site.has(index):
            width, name = site.shape(index, 3)[2], site.value(index).name
            expect_shape(site, index, (batch, length, width), "batch, sequence, width")
            message = "'{}' has width {}, expected {} or {}"
            expect_one_of(site, width, widths, message, name, width, *widths)
    output = (batch, length, max(query_heads, heads) * value_size)
    return [output, (batch, *state), (batch, length, *state)]
