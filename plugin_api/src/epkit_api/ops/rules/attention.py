"""ONNX's scaled dot-product attention."""

from epkit_api.dims import Dim, Shape, at_least
from epkit_api.graph import ElementType
from epkit_api.ops import work
from epkit_api.ops.checks.expectations import (
    divide_evenly,
    expect_shape,
    expect_together,
    positive_attribute,
)
from epkit_api.ops.definition import Inferred, define
from epkit_api.ops.site import Site

_PRECISIONS = (ElementType.FLOAT, ElementType.FLOAT16, ElementType.DOUBLE, ElementType.BFLOAT16)


@define("Attention", work=work.attending)
def attention(site: Site) -> list[Inferred]:
    _check_options(site)
    rank = len(site.shape(0, 3, 4))
    query = _by_head(site, 0, rank, "q_num_heads")
    key, value = (_by_head(site, index, rank, "kv_num_heads") for index in (1, 2))
    batch, heads, length, width = _attended(site, query, key, value)
    _, kv_heads, total, key_width = key
    if site.has(4):
        past = site.shape(4, 4)[2]
        expect_shape(
            site, 4, (batch, kv_heads, past, key_width), "batch, heads, past length, head size"
        )
        expect_shape(
            site, 5, (batch, kv_heads, past, width), "batch, heads, past length, head size"
        )
        total += past
    expect_shape(site, 6, (batch,), "a length for each entry of the batch")
    scores = (batch, heads, length, total)
    if site.has(3):
        _check_mask(site, scores)
    return [
        (batch, heads, length, width) if rank == 4 else (batch, length, heads * width),
        (batch, kv_heads, total, key_width),
        (batch, kv_heads, total, width),
        scores,
    ]


@define("FlexAttention", domain="ai.onnx.preview", work=work.attending)
def flex_attention(site: Site) -> Shape:
    _check_precision(site)
    for name, body in site.node.bodies.items():
        if len(body.inputs) - len(site.node.captures) != 1 or len(body.outputs) != 1:
            site.fail("its {} must take one tensor and give one", name)
    return _attended(site, site.shape(0, 4), site.shape(1, 4), site.shape(2, 4))


def _attended(site: Site, query: Shape, key: Shape, value: Shape) -> Shape:
    """The result's shape. Each is (batch, heads, sequence, head size)."""
    batch = site.same(site.same(query[0], key[0], "batch sizes"), value[0], "batch sizes")
    kv_heads = site.same(key[1], value[1], "the head counts of the key and the value")
    divide_evenly(site, query[1], kv_heads, "the query's head count")
    site.same(key[2], value[2], "the sequence lengths of the key and the value")
    site.same(query[3], key[3], "the head sizes of the query and the key")
    return batch, query[1], query[2], value[3]


def _by_head(site: Site, index: int, rank: int, attribute: str) -> Shape:
    shape = site.shape(index, rank)
    if rank == 4:
        site.same(shape[1], site.attributes.get(attribute, shape[1]), f"axis 1 and {attribute}")
        return shape
    if attribute not in site.attributes:
        site.fail("inputs of rank 3 need the attribute '{}'", attribute)
    heads, name = positive_attribute(site, attribute), site.value(index).name
    return shape[0], heads, shape[1], divide_evenly(site, shape[2], heads, f"the width of '{name}'")


def _check_mask(site: Site, scores: Shape) -> None:
    mask = site.shape(3)
    total: Dim = scores[3]
    if mask and site.node.version >= 24:
        message = "the mask covers {} keys, but there are only {}"
        site.require(at_least(total, mask[-1]), message, mask[-1], total)
        total = mask[-1]
    site.broadcast_to(mask, (*scores[:3], total), "the mask")


def _check_options(site: Site) -> None:
    _check_precision(site)
    expect_together(site, "past_key and past_value", 4, 5)
    if site.has(4) and site.has(6):
        site.fail("nonpad_kv_seqlen cannot be used with past_key and past_value")
    if (mode := site.attributes["qk_matmul_output_mode"]) not in range(4):
        site.fail("qk_matmul_output_mode must be 0 to 3, but is {}", mode)
    for name in ("left_window_size", "right_window_size"):
        if site.attributes[name] < -1:
            site.fail("{} must be -1 or more, but is {}", name, site.attributes[name])


def _check_precision(site: Site) -> None:
    if (precision := site.attributes.get("softmax_precision")) not in (None, *_PRECISIONS):
        site.fail("softmax_precision must name a float type of 16 bits or more, not {}", precision)
