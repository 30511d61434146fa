"""Pooling over regions of interest."""

from epkit_api.dims import Shape, at_least
from epkit_api.ops import work
from epkit_api.ops.checks.expectations import expect_choice, expect_shape, positive_attribute
from epkit_api.ops.checks.operands import size_operands
from epkit_api.ops.contrib import define_contrib
from epkit_api.ops.definition import define
from epkit_api.ops.site import Site


@define("MaxRoiPool")
def max_roi_pool(site: Site) -> Shape:
    x, count = site.shape(0, 4), site.shape(1, 2)[0]
    expect_shape(site, 1, (count, 5), "a batch index and two corners for each region")
    pooled = site.attributes["pooled_shape"]
    if len(pooled) != 2 or min(pooled) < 1:
        site.fail("pooled_shape must be 2 positive numbers, but is {}", list(pooled))
    return count, x[1], *pooled


# Opset 10 has no such attribute, and does not shift by half a pixel. Later schemas override this.
@define(
    "RoiAlign",
    defaults={"coordinate_transformation_mode": "output_half_pixel"},
    work=work.interpolating,
)
def roi_align(site: Site) -> Shape:
    expect_choice(site, "mode", "avg", "max")
    expect_choice(site, "coordinate_transformation_mode", "half_pixel", "output_half_pixel")
    ratio = site.attributes["sampling_ratio"]
    site.require(at_least(ratio, 0), "sampling_ratio must not be negative, but is {}", ratio)
    height, width = (positive_attribute(site, name) for name in ("output_height", "output_width"))
    return *_regions_and_channels(site), height, width


@define_contrib(
    "CropAndResize",
    inputs="X rois batch_indices:int32 crop_size:int32",
    defaults={"mode": "bilinear", "extrapolation_value": 0.0},
    supported={"mode": ["bilinear", "nearest"]},
)
def crop_and_resize(site: Site) -> Shape:
    expect_shape(site, 3, (2,), "a height and a width")
    return *_regions_and_channels(site), *size_operands(site, 3)


def _regions_and_channels(site: Site) -> Shape:
    x, count = site.shape(0, 4), site.shape(1, 2)[0]
    expect_shape(site, 1, (count, 4), "two corners for each region")
    expect_shape(site, 2, (count,), "a batch index for each region")
    return count, x[1]
