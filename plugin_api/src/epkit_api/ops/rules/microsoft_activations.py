"""Microsoft's GELUs, and the additions that are fused with them."""

from epkit_api.dims import Shape
from epkit_api.ops import work
from epkit_api.ops.checks.expectations import batched_shape, divide_evenly, expect_shape
from epkit_api.ops.contrib import define_contrib
from epkit_api.ops.definition import Trait
from epkit_api.ops.site import Site


@define_contrib("Gelu", inputs="X", traits=Trait.ELEMENTWISE)
@define_contrib("QuickGelu", inputs="X", defaults={"alpha": 1.702}, traits=Trait.ELEMENTWISE)
@define_contrib("FastGelu", inputs="X bias?", traits=Trait.ELEMENTWISE)
@define_contrib("BiasGelu", inputs="A B", traits=Trait.ELEMENTWISE)
def biased(site: Site) -> Shape:
    if site.has(1):
        expect_shape(site, 1, batched_shape(site, 0, 1)[-1:], "the input's last axis")
    return site.shape(0)


@define_contrib("BiasSplitGelu", inputs="X bias", work=work.by_element)
def bias_split_gelu(site: Site) -> Shape:
    shape = biased(site)
    return *shape[:-1], divide_evenly(site, shape[-1], 2, "the input's last axis")


@define_contrib("BiasAdd", inputs="X bias skip", traits=Trait.ELEMENTWISE)
def bias_add(site: Site) -> Shape:
    expect_shape(site, 2, site.shape(0), "that of the input")
    return biased(site)
