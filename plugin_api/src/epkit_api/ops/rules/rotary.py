"""Rotary position embeddings, ONNX's and Microsoft's."""

from epkit_api.dims import Dim, Shape, at_least
from epkit_api.ops.checks.expectations import (
    divide_evenly,
    expect_elements,
    expect_shape,
    positive_attribute,
)
from epkit_api.ops.contrib import define_contrib
from epkit_api.ops.definition import define
from epkit_api.ops.site import Site

_MICROSOFT_DEFAULTS = {"interleaved": 0, "num_heads": 0, "rotary_embedding_dim": 0}
# Packing only lifts a limit on the sequence's length that this implementation does not have.
_MICROSOFT_SUPPORTED: dict[str, list[object]] = {"scale": [1.0], "is_packed_batching": [0, 1]}


@define("RotaryEmbedding")
def rotary_embedding(site: Site) -> Shape:
    shape = site.shape(0, 3, 4)
    tokens = (shape[0], shape[-2])
    if site.has(3):
        site.broadcast_to(site.shape(3, 2), tokens, "position_ids")
    else:
        site.broadcast_to(site.shape(1, 3)[:2], tokens, "the front of cos_cache")
    _check_tables(site, 1, 2 if site.has(3) else 3, _head_size(site, shape))
    return shape


@define_contrib(
    "RotaryEmbedding",
    inputs="input position_ids:int64 cos_cache sin_cache",
    defaults=_MICROSOFT_DEFAULTS,
    supported=_MICROSOFT_SUPPORTED,
)
def microsoft_rotary_embedding(site: Site) -> Shape:
    shape = site.shape(0, 3, 4)
    if len(site.shape(1, 0, 1, 2)) == 2:
        site.broadcast_to(site.shape(1), (shape[0], shape[-2]), "position_ids")
    else:
        expect_elements(site, 1, 1)
    _check_microsoft_tables(site, shape)
    return shape


@define_contrib(
    "MRotaryEmbedding",
    inputs="input position_ids:int64 cos_cache sin_cache",
    required={"mrope_section": tuple},
    defaults={**_MICROSOFT_DEFAULTS, "mrope_layout": 0},
    supported={**_MICROSOFT_SUPPORTED, "mrope_layout": [0, 1]},
)
def multimodal_rotary_embedding(site: Site) -> Shape:
    shape, sections = site.shape(0, 3, 4), site.attributes["mrope_section"]
    expect_shape(site, 1, (3, shape[0], shape[-2]), "3, batch, sequence")
    if len(sections) != 3 or not all(isinstance(size, int) and size >= 0 for size in sections):
        site.fail("mrope_section must be three sizes, but is {}", list(sections))
    site.same(site.shape(2, 2)[1], sum(sections), "the width of cos_cache and mrope_section's sum")
    _check_microsoft_tables(site, shape)
    return shape


def _check_microsoft_tables(site: Site, shape: Shape) -> None:
    if len(shape) == 4 or site.attributes["num_heads"] or site.attributes["rotary_embedding_dim"]:
        head_size = _head_size(site, shape)
    else:
        head_size = 2 * site.shape(2, 2)[1]
        divide_evenly(site, shape[2], head_size, "the input's width")
    _check_tables(site, 2, 2, head_size)


def _head_size(site: Site, shape: Shape) -> Dim:
    if len(shape) == 4:
        return shape[3]
    if "num_heads" not in site.attributes:
        site.fail("an input of rank 3 needs the attribute 'num_heads'")
    return divide_evenly(site, shape[2], positive_attribute(site, "num_heads"), "the input's width")


def _check_tables(site: Site, index: int, rank: int, head_size: Dim) -> None:
    """The cosines are the input at `index`, and the sines the next."""
    table = site.shape(index, rank)
    expect_shape(site, index + 1, table, "that of cos_cache")
    rotated = site.attributes["rotary_embedding_dim"] or head_size
    message = "rotary_embedding_dim is {}, but a head has only {} elements"
    site.require(at_least(head_size, rotated), message, rotated, head_size)
    site.same(2 * table[-1], rotated, "twice the width of cos_cache and the rotated size")
