"""Checks that the rules of layers with weights and modes have in common."""

from collections.abc import Iterator
from contextlib import contextmanager

from epkit_api.dims import Shape, equal, product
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
    if site.has(index):
        name, shape = site.value(index).name, site.shape(index)
        message = "'{}' must be a scalar, but has shape {}"
        site.require(equal(product(shape), 1), message, name, shape)


def expect_choice(site: Site, attribute: str, *choices: object) -> None:
    if (given := site.attributes[attribute]) not in choices:
        site.fail("{} must be one of {}, but is {!r}", attribute, list(choices), given)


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
