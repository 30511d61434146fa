"""Operators that make a tensor from a few numbers."""

from epkit_api.dims import Shape, at_least
from epkit_api.ops.checks.expectations import blaming, expect_scalar
from epkit_api.ops.checks.operands import size_operands
from epkit_api.ops.definition import define
from epkit_api.ops.semantics.generated import filling_dtype, range_length, requested_dtype
from epkit_api.ops.semantics.slicing import step_count
from epkit_api.ops.site import Site


@define("ConstantOfShape", dtypes=filling_dtype)
def constant_of_shape(site: Site) -> Shape:
    value = site.attributes.get("value")
    if value is not None and value.size != 1:
        site.fail("its value must have one element, but has shape {}", list(value.shape))
    return size_operands(site, 0)


@define("Range")
def range_(site: Site) -> Shape:
    inputs = range(3)
    for index in inputs:
        expect_scalar(site, index)
    if all(site.value(index).constant is not None for index in inputs):
        with blaming(site):
            return (range_length(*(site.constant(index).item() for index in inputs)),)
    if all(site.value(index).contents is not None for index in inputs):
        start, limit, delta = (site.dims(index)[0] for index in inputs)
        if delta == 0:
            site.fail("its delta must not be 0")
        if site.assume(at_least(delta, 1)):
            return (step_count(site, limit - start, delta),)
        if site.assume(at_least(-1, delta)):
            return (step_count(site, start - limit, -delta),)
    return site.fresh(1)


@define("EyeLike", dtypes=requested_dtype)
def eye_like(site: Site) -> Shape:
    return site.shape(0, 2)
