"""Operators that read an image at new positions."""

from collections.abc import Sequence

import numpy as np

from epkit_api.dims import Dim, Shape, at_least, equal, minimum, product
from epkit_api.ops import work
from epkit_api.ops.checks.expectations import batched_shape, blaming, expect_choice, expect_shape
from epkit_api.ops.definition import Moved, define
from epkit_api.ops.semantics.resizing import (
    OLD_NEAREST_MODE,
    fitted_sizes,
    named_axes,
    scaled_size,
    scales_position,
)
from epkit_api.ops.site import NotKnown, Site

# What the operators did before they had these attributes. Schemas that have them override this.
_OLD_FORM = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": OLD_NEAREST_MODE}
_TRANSFORMATIONS = (
    "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric"
    " tf_half_pixel_for_nn tf_crop_and_resize"
).split()
_ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")


@define("Upsample", defaults=_OLD_FORM, moved=[Moved("scales", 1, since=9, dtype="float32")])
def upsample(site: Site) -> Shape:
    expect_choice(site, "mode", "nearest", "linear")
    return _resized(site)


@define("Resize", defaults=_OLD_FORM)
def resize(site: Site) -> Shape:
    expect_choice(site, "mode", "nearest", "linear", "cubic")
    expect_choice(site, "coordinate_transformation_mode", *_TRANSFORMATIONS)
    expect_choice(site, "keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    if site.node.version >= 11:
        expect_choice(site, "nearest_mode", *_ROUNDINGS)
    return _resized(site)


@define("GridSample", work=work.interpolating)
def grid_sample(site: Site) -> Shape:
    # Opset 16 says bilinear and bicubic.
    expect_choice(site, "mode", "nearest", "linear", "cubic", "bilinear", "bicubic")
    expect_choice(site, "padding_mode", "zeros", "border", "reflection")
    _refuse_to_blend_strings(site)
    x = batched_shape(site, 0, 3)
    sizes = site.shape(1, len(x))[1:-1]
    expect_shape(site, 1, (x[0], *sizes, len(sizes)), "a coordinate for each spatial axis")
    return *x[:2], *sizes


@define("AffineGrid")
def affine_grid(site: Site) -> Shape:
    batch, rank, _ = site.shape(0, 3)
    (length,) = site.shape(1, 1)
    site.same(length, rank + 2, "the length of size and theta's rows plus 2")
    rank = length - 2 if isinstance(length, int) else rank
    if (count := site.facts.pin(rank)) is None:
        raise NotKnown
    if count not in (2, 3):
        site.fail("the grid must have 2 or 3 spatial axes, but has {}", count)
    expect_shape(site, 0, (batch, count, count + 1), "an affine matrix for each image")
    if not site.is_known(1):
        return batch, *site.fresh(count), count
    size = site.dims(1)
    return site.same(batch, size[0], "the batch sizes of theta and size"), *size[2:], count


def _resized(site: Site) -> Shape:
    _refuse_to_blend_strings(site)
    shape, at = list(site.shape(0)), scales_position(site.node)
    with blaming(site):
        axes = named_axes(site.attributes, len(shape))
    scales, sizes = _length(site, at), _length(site, at + 1)
    message = "expected either {0} scales or {0} sizes, but got {1} and {2}"
    site.require(equal(scales + sizes, len(axes)), message, len(axes), scales, sizes)
    site.require(equal(scales * sizes, 0), message, len(axes), scales, sizes)
    if site.attributes["coordinate_transformation_mode"] == "tf_crop_and_resize":
        region, wanted = _length(site, 1), 2 * len(axes)
        message = "roi must have {} elements, but has {}"
        site.require(equal(region * (region - wanted), 0), message, wanted, region)
    olds = [shape[axis] for axis in axes]
    news: Sequence[Dim | None] = [None] * len(axes)
    with blaming(site):
        if scales == len(axes) and site.has(at) and site.is_known(at):
            news = list(map(scaled_size, olds, site.constant(at).ravel().tolist()))
        elif sizes == len(axes) and site.has(at + 1) and site.is_known(at + 1):
            news = _fitted(site, olds, site.dims(at + 1))
    for axis, new in zip(axes, news, strict=True):
        shape[axis] = site.fresh(1)[0] if new is None else new
    return tuple(shape)


def _fitted(site: Site, sizes: Sequence[Dim], wanted: Shape) -> list[Dim]:
    policy = site.attributes["keep_aspect_ratio_policy"]
    message = "the sizes {} cannot be resized to {}"
    for old, new in zip(sizes, wanted, strict=True):
        site.require(at_least(new, 0), message, sizes, wanted)
        least = minimum(new, 1) if policy == "stretch" else 1
        if old != new or policy != "stretch":
            site.require(at_least(old, least), message, sizes, wanted)
    return fitted_sizes(policy, sizes, wanted)


def _length(site: Site, index: int) -> Dim:
    """How many elements an input has. An empty one counts as omitted."""
    return product(site.shape(index)) if site.has(index) else 0


def _refuse_to_blend_strings(site: Site) -> None:
    if site.attributes["mode"] != "nearest" and site.value(0).dtype == np.dtype(object):
        site.fail("strings need the mode 'nearest', not '{}'", site.attributes["mode"])
