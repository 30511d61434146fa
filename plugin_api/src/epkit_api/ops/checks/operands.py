"""Inputs whose elements are sizes: what a rule can say of them, known or not."""

from epkit_api.dims import Dim, Shape, at_least, product, symbol
from epkit_api.graph import MAX_RANK
from epkit_api.ops.checks.expectations import expect_scalar
from epkit_api.ops.site import NotKnown, Site


def axis_count(site: Site, index: int) -> int:
    """How many elements there are in an input that has one for each of some axes."""
    count = product(site.shape(index))
    if not isinstance(count, int):
        raise NotKnown
    if count > MAX_RANK:
        name = site.value(index).name
        site.fail("'{}' describes {} axes, and the limit is {}", name, count, MAX_RANK)
    return count


def lists_nothing(site: Site, index: int) -> bool:
    """Whether an optional list of axes or sizes is omitted, or is empty, which means the same."""
    return not site.has(index) or site.value(index).static_shape == (0,)


def size_operands(site: Site, index: int) -> Shape:
    """The elements of an input, none of them negative. Fresh sizes if they come from data."""
    if not site.is_known(index):
        return site.fresh(axis_count(site, index))
    sizes, name = site.dims(index), site.value(index).name
    for size in sizes:
        site.require(at_least(size, 0), "'{}' must not be negative, but is {}", name, sizes)
    return sizes


def size_operand(site: Site, index: int, least: int = 0) -> Dim:
    """The one element of an input, at least `least`. A fresh size if it comes from data."""
    expect_scalar(site, index)
    if not site.is_known(index):
        return symbol()
    (size,), name = site.dims(index), site.value(index).name
    site.require(at_least(size, least), "'{}' must be at least {}, but is {}", name, least, size)
    return size
