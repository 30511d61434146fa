"""Pooling over windows and over whole planes."""

from epkit_api.dims import Shape
from epkit_api.ops.checks.expectations import (
    batched_shape,
    expect_choice,
    expect_shape,
    positive_attribute,
)
from epkit_api.ops.definition import Inferred, define
from epkit_api.ops.semantics.windows import pooling_sizes, transposed_sizes
from epkit_api.ops.site import Site


@define("MaxPool")
def max_pool(site: Site) -> list[Inferred]:
    expect_choice(site, "storage_order", 0, 1)
    shape = pool(site)
    return [shape, shape]


@define("AveragePool")
def pool(site: Site) -> Shape:
    x = batched_shape(site, 0, 3)
    return x[:2] + pooling_sizes(site, x[2:])


@define("LpPool")
def lp_pool(site: Site) -> Shape:
    positive_attribute(site, "p")
    return pool(site)


@define("GlobalAveragePool", "GlobalMaxPool")
def global_pool(site: Site) -> Shape:
    x = batched_shape(site, 0, 2)
    return x[:2] + (1,) * (len(x) - 2)


@define("GlobalLpPool")
def global_lp_pool(site: Site) -> Shape:
    positive_attribute(site, "p")
    return global_pool(site)


@define("MaxUnpool")
def max_unpool(site: Site) -> Shape:
    x = batched_shape(site, 0, 3)
    expect_shape(site, 1, x, "an index for each value")
    if not site.has(2):
        return x[:2] + transposed_sizes(site, x[2:], site.attributes["kernel_shape"])
    expect_shape(site, 2, (len(x),), "a size for each axis")
    return site.dims(2) if site.is_known(2) else site.fresh(len(x))
