"""What rules demand of a node's inputs and attributes."""

from collections.abc import Iterator
from contextlib import contextmanager

from epkit_api.dims import Dim, Shape, equal, exact_quotient, product
from epkit_api.ops.site import Site


def batched_shape(site: Site, index: int, least: int) -> Shape:
    """The shape of an input laid out as batch, channels and so on, of rank `least` or more."""
    shape = site.shape(index)
    if len(shape) < least:
        message = "'{}' must have rank {} or more, but has shape {}"
        site.fail(message, site.value(index).name, least, list(shape))
    return shape


def expect_shape(site: Site, index: int, wanted: Shape, meaning: str) -> None:
    """Require an input, if it is given, to have this shape."""
    if not site.has(index):
        return
    name, shape = site.value(index).name, site.shape(index)
    message = "'{}' must have shape {} ({}), but has {}"
    if len(shape) != len(wanted):
        site.fail(message, name, list(wanted), meaning, list(shape))
    for size, other in zip(shape, wanted, strict=True):
        site.require(equal(size, other), message, name, wanted, meaning, shape)


def expect_scalar(site: Site, index: int) -> None:
    """Require an input, if it is given, to have one element. Exporters often give it rank 1."""
    value = site.node.input(index)
    if value is not None and value.shape is not None:
        message = "'{}' must have one element, but has shape {}"
        site.require(equal(product(value.shape), 1), message, value.name, value.shape)


def expect_elements(site: Site, index: int, *counts: Dim) -> None:
    """Require an input, if it is given, to have one of these numbers of elements."""
    if site.has(index):
        shape, name = site.shape(index), site.value(index).name
        template = "'{}' has shape {}, but its number of elements must be "
        template += " or ".join(["{}"] * len(counts))
        expect_one_of(site, product(shape), counts, template, name, shape, *counts)


def expect_one_of(site: Site, size: Dim, choices: Shape, template: str, *details: object) -> None:
    if size not in choices:
        site.require(equal(product(size - choice for choice in choices), 0), template, *details)


def expect_together(site: Site, what: str, *indices: int) -> None:
    if len({site.has(index) for index in indices}) > 1:
        site.fail("{} must be given together or not at all", what)


def divide_evenly(site: Site, size: Dim, parts: Dim, what: str) -> Dim:
    """`size / parts`, which must be whole."""
    quotient = exact_quotient(size, parts)
    if quotient is None:
        quotient = 0 if parts == 0 else size // parts
        message = "{} is {}, which is not a multiple of {}"
        site.require(equal(quotient * parts, size), message, what, size, parts)
    return quotient


def expect_choice(site: Site, attribute: str, *choices: object) -> None:
    if (given := site.attributes[attribute]) not in choices:
        site.fail("'{}' must be one of {}, but is {!r}", attribute, list(choices), given)


def positive_attribute(site: Site, attribute: str) -> int:
    number: int = site.attributes[attribute]
    if number <= 0:
        site.fail("{} must be positive, but is {}", attribute, number)
    return number


@contextmanager
def blaming(site: Site) -> Iterator[None]:
    """Report a ValueError from logic that kernels share as a fault of this node."""
    try:
        yield
    except ValueError as error:
        site.fail("{}", error)
