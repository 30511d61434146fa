"""The choice among overlapping boxes."""

from epkit_api.dims import Shape
from epkit_api.ops.checks.expectations import expect_choice, expect_scalar, expect_shape
from epkit_api.ops.definition import define
from epkit_api.ops.site import Site


@define("NonMaxSuppression")
def non_max_suppression(site: Site) -> Shape:
    expect_choice(site, "center_point_box", 0, 1)
    batch, _, count = site.shape(1, 3)
    expect_shape(site, 0, (batch, count, 4), "four numbers for each box that has scores")
    for index in (2, 3, 4):
        expect_scalar(site, index)
    return (site.fresh(1)[0] if site.has(2) else 0), 3
