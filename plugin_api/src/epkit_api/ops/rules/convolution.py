"""Convolutions over any number of spatial axes."""

from epkit_api.dims import Dim, Shape, at_least, equal, product
from epkit_api.graph import Node
from epkit_api.ops import work
from epkit_api.ops.checks.expectations import (
    batched_shape,
    expect_choice,
    expect_scalar,
    expect_shape,
    positive_attribute,
)
from epkit_api.ops.definition import Inferred, define
from epkit_api.ops.semantics.windows import sliding_sizes, transposed_sizes
from epkit_api.ops.site import NotKnown, Site

_PER_FILTER = "one value for each of the output channels"


def _transposed_work(node: Node) -> work.Work:
    return work.multiplying(node, work.elements(node.input(0)) * work.elements(node.input(1), 1))


@define("Conv", work=work.convolving(1))
def conv(site: Site) -> Shape:
    shape = _convolved(site, weights=1)
    expect_shape(site, 2, shape[1:2], _PER_FILTER)
    return shape


@define("ConvInteger", work=work.convolving(1))
def conv_integer(site: Site) -> Shape:
    shape = _convolved(site, weights=1)
    expect_scalar(site, 2)
    _expect_scalar_or_per_filter(site, 3, shape[1])
    return shape


@define("QLinearConv", work=work.convolving(3))
def qlinear_conv(site: Site) -> Shape:
    shape = _convolved(site, weights=3)
    for index in (1, 2, 6, 7):
        expect_scalar(site, index)
    for index in (4, 5):
        _expect_scalar_or_per_filter(site, index, shape[1])
    expect_shape(site, 8, shape[1:2], _PER_FILTER)
    return shape


@define("DeformConv", work=work.convolving(1))
def deform_conv(site: Site) -> Shape:
    batch, filters, *sizes = _convolved(site, weights=1)
    groups = positive_attribute(site, "offset_group")
    _expect_groups(site, site.shape(0)[1], groups, "input channels")
    taps = groups * product(site.shape(1)[2:])
    expect_shape(site, 2, (batch, taps * len(sizes), *sizes), "an offset for each tap and axis")
    expect_shape(site, 3, (filters,), _PER_FILTER)
    expect_shape(site, 4, (batch, taps, *sizes), "a factor for each tap")
    return batch, filters, *sizes


@define("ConvTranspose", work=_transposed_work)
def conv_transpose(site: Site) -> Shape:
    x = batched_shape(site, 0, 3)
    w, groups = site.shape(1, len(x)), positive_attribute(site, "group")
    message = "the input has {} channels, but weights of shape {} take {}"
    site.require(equal(x[1], w[0]), message, x[1], w, w[0])
    _expect_groups(site, w[0], groups, "input channels")
    expect_shape(site, 2, (w[1] * groups,), _PER_FILTER)
    kernel = _kernel(site, w[2:])
    sizes = site.fresh(len(x) - 2) if kernel is None else transposed_sizes(site, x[2:], kernel)
    return x[0], w[1] * groups, *sizes


@define("Col2Im")
def col2im(site: Site) -> Shape:
    batch, rows, blocks = site.shape(0, 3)
    (rank,) = site.shape(1, 1)
    expect_shape(site, 2, (rank,), "a size for each axis of the image")
    if not (site.is_known(1) and site.is_known(2)):
        if not isinstance(rank, int):
            raise NotKnown
        return batch, *site.fresh(1 + rank)
    image, kernel = site.dims(1), _kernel(site, site.dims(2))
    if kernel is None:
        return batch, *site.fresh(1), *image
    counts = sliding_sizes(site, image, kernel)
    message = "an image of {} has {} blocks, but the input has {}"
    site.require(equal(product(counts), blocks), message, image, counts, blocks)
    taps = product(kernel)
    message = "the input's {} rows are not whole channels of {} rows each"
    site.require(equal(rows % taps, 0), message, rows, taps)
    return batch, rows // taps, *image


@define("CausalConvWithState")
def causal_conv_with_state(site: Site) -> list[Inferred]:
    expect_choice(site, "activation", "none", "silu", "swish")
    x, taps = site.shape(0, 3), site.shape(1, 3)[2]
    expect_shape(site, 1, (x[1], 1, taps), "one kernel for each of the channels")
    site.require(at_least(taps, 1), "the kernel must have a tap, but has {}", taps)
    expect_shape(site, 2, (x[1],), _PER_FILTER)
    state = (x[0], x[1], (taps - 1) * positive_attribute(site, "dilation"))
    expect_shape(site, 3, state, "batch, channels and history")
    return [x, state]


def _convolved(site: Site, weights: int) -> Shape:
    x = batched_shape(site, 0, 3)
    w, groups = site.shape(weights, len(x)), positive_attribute(site, "group")
    message = "the input has {} channels, but weights of shape {} with group={} take {}"
    site.require(equal(x[1], w[1] * groups), message, x[1], w, groups, w[1] * groups)
    _expect_groups(site, w[0], groups, "output channels")
    kernel = _kernel(site, w[2:])
    sizes = site.fresh(len(x) - 2) if kernel is None else sliding_sizes(site, x[2:], kernel)
    return x[0], w[0], *sizes


def _kernel(site: Site, sizes: Shape) -> tuple[int, ...] | None:
    """The kernel's sizes as numbers, or None if only a run can tell them."""
    if declared := site.attributes.get("kernel_shape"):
        message = "kernel_shape is {}, but the weights' kernel is {}"
        if len(declared) != len(sizes):
            site.fail(message, list(declared), list(sizes))
        for size, number in zip(sizes, declared, strict=True):
            site.require(equal(size, number), message, declared, sizes)
        return tuple(declared)
    numbers = tuple(number for number in map(site.facts.pin, sizes) if number is not None)
    return numbers if len(numbers) == len(sizes) else None


def _expect_groups(site: Site, count: Dim, groups: int, what: str) -> None:
    site.require(
        equal(count % groups, 0), "{} {} do not divide into {} groups", count, what, groups
    )


def _expect_scalar_or_per_filter(site: Site, index: int, filters: Dim) -> None:
    if site.has(index):
        what = f"'{site.value(index).name}', which is a scalar or covers the output channels,"
        site.broadcast_to(site.shape(index), (filters,), what)
