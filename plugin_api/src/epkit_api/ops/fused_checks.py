"""Checks that the rules of fused operators, with their many optional inputs, have in common."""

from epkit_api.dims import Dim, Shape, equal, exact_quotient, product
from epkit_api.ops.site import Site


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
