"""Operators that rearrange, cut, join or repeat elements, wherever their values lie."""

from collections.abc import Collection

from epkit_api.dims import Dim, Shape, at_least, ceil_divide, equal, symbol, total
from epkit_api.graph import Node
from epkit_api.ops import work
from epkit_api.ops.checks.expectations import (
    batched_shape,
    expect_choice,
    expect_scalar,
    positive_attribute,
)
from epkit_api.ops.checks.operands import axis_count, lists_nothing, size_operands
from epkit_api.ops.definition import Inferred, Moved, Trait, define
from epkit_api.ops.semantics.slicing import pad_amounts, padded_axes, slice_ranges, sliced_axes
from epkit_api.ops.site import NotKnown, Site


def _slice_work(node: Node) -> work.Work:
    return work.picking(node)._replace(fuses=True)


@define("Transpose", work=work.by_element, traits=Trait.MOVING)
def transpose(site: Site) -> Shape:
    shape, order = site.shape(0), site.attributes.get("perm")
    if order is None:
        return shape[::-1]
    if len(order) != len(shape):
        site.fail("its perm {} does not fit the shape {}", list(order), list(shape))
    return tuple(shape[axis] for axis in site.axes(order, len(shape)))


@define("Concat", traits=Trait.MOVING)
def concat(site: Site) -> Shape:
    result = site.shape(0)
    joined = site.axis(site.attributes["axis"], len(result))
    shapes = [site.shape(index, len(result)) for index in range(len(site.node.inputs))]
    length = total(shape[joined] for shape in shapes)
    for shape in shapes[1:]:
        pairs = zip(result, shape, strict=True)
        result = tuple(
            length if axis == joined else site.same(a, b, f"the inputs' sizes on axis {axis}")
            for axis, (a, b) in enumerate(pairs)
        )
    return result


@define("Split", moved=[Moved("split", 1, since=13)], work=work.by_element, traits=Trait.MOVING)
def split(site: Site) -> list[Inferred]:
    shape, count = site.shape(0), len(site.node.outputs)
    axis = site.axis(site.attributes["axis"], len(shape))
    if lists_nothing(site, 1):
        sizes = _equal_parts(site, shape[axis], site.attributes.get("num_outputs", count))
    elif "num_outputs" in site.attributes:
        site.fail("it takes either a split or num_outputs, not both")
    elif site.is_known(1):
        sizes = size_operands(site, 1)
        message = "the split {} must add up to {}, the size of axis {}"
        site.require(equal(sum(sizes), shape[axis]), message, sizes, shape[axis], axis)
        if len(sizes) != count:
            site.fail("the split {} does not fit its {} outputs", list(sizes), count)
    else:
        sizes = site.fresh(count)
    return [(*shape[:axis], size, *shape[axis + 1 :]) for size in sizes]


def _equal_parts(site: Site, size: Dim, count: int) -> Shape:
    if count != len(site.node.outputs):
        site.fail("its num_outputs is {}, but it has {} outputs", count, len(site.node.outputs))
    message = "a size of {} cannot be split into {} parts"
    is_even = equal(size % count, 0)
    if site.node.version < 18:
        site.require(is_even, message + " of equal size", size, count)
    if site.node.version < 18 or site.assume(is_even):
        return (size // count,) * count
    part = ceil_divide(size, count)
    last = size - part * (count - 1)
    site.require(at_least(last, 0), message + " with only the last smaller", size, count)
    return (part,) * (count - 1) + (last,)


@define(
    "Slice",
    moved=[Moved("starts", 1, since=10), Moved("ends", 2, since=10), Moved("axes", 3, since=10)],
    work=_slice_work,
    traits=Trait.MOVING,
)
def slice_(site: Site) -> Shape:
    shape = site.shape(0)
    try:
        axes = sliced_axes(site)
    except NotKnown:
        return site.fresh(len(shape))
    try:
        return tuple(kept.length for kept in slice_ranges(site))
    except NotKnown:
        return _fresh_along(shape, axes)


@define("Pad", moved=[Moved("pads", 1, since=11), Moved("value", 2, since=11, dtype="float32")])
def pad(site: Site) -> Shape:
    shape = site.shape(0)
    try:
        axes = padded_axes(site)
    except NotKnown:
        return site.fresh(len(shape))
    if not site.is_known(1):
        return _fresh_along(shape, axes)
    if site.attributes["mode"] == "constant":
        expect_scalar(site, 2)
    pairs = zip(shape, pad_amounts(site), strict=True)
    return tuple(before + size + after for size, (before, after) in pairs)


def _fresh_along(shape: Shape, axes: Collection[int]) -> Shape:
    return tuple(symbol() if axis in axes else size for axis, size in enumerate(shape))


@define("CenterCropPad")
def center_crop_pad(site: Site) -> Shape:
    shape = site.shape(0)
    axes = site.axes(site.attributes.get("axes", range(len(shape))), len(shape))
    if not site.is_known(1):
        return _fresh_along(shape, axes)
    sizes = size_operands(site, 1)
    if len(sizes) != len(axes):
        site.fail("expected a size for each of the axes {}, got {}", list(axes), list(sizes))
    wanted = dict(zip(axes, sizes, strict=True))
    return tuple(wanted.get(axis, size) for axis, size in enumerate(shape))


@define("Expand", work=work.by_element, traits=Trait.MOVING)
def expand(site: Site) -> Shape:
    shape = site.shape(0)
    if site.is_known(1):
        return site.broadcast(size_operands(site, 1), shape)
    count = axis_count(site, 1)
    shape = (1,) * (count - len(shape)) + shape
    reached = range(len(shape) - count, len(shape))
    stretchable = [a for a in reached if shape[a] == 1 or not isinstance(shape[a], int)]
    return _fresh_along(shape, stretchable)


@define("Tile", traits=Trait.MOVING)
def tile(site: Site) -> Shape:
    shape = site.shape(0)
    if not site.is_known(1):
        return site.fresh(len(shape))
    repeats = size_operands(site, 1)
    if len(repeats) != len(shape):
        site.fail("the repeats {} do not fit the shape {}", list(repeats), list(shape))
    return tuple(size * times for size, times in zip(shape, repeats, strict=True))


@define("DepthToSpace", traits=Trait.MOVING)
def depth_to_space(site: Site) -> Shape:
    block = _block_size(site)
    batch, channels, height, width = site.shape(0, 4)
    return batch, _blocks(site, channels, block**2, "channel count"), height * block, width * block


@define("SpaceToDepth", traits=Trait.MOVING)
def space_to_depth(site: Site) -> Shape:
    block = _block_size(site)
    batch, channels, height, width = site.shape(0, 4)
    rows, columns = _blocks(site, height, block, "height"), _blocks(site, width, block, "width")
    return batch, channels * block**2, rows, columns


def _block_size(site: Site) -> int:
    expect_choice(site, "mode", "DCR", "CRD")
    return positive_attribute(site, "blocksize")


def _blocks(site: Site, size: Dim, block: int, what: str) -> Dim:
    site.require(equal(size % block, 0), "the {} {} is not a multiple of {}", what, size, block)
    return size // block


@define("Trilu")
def trilu(site: Site) -> Shape:
    expect_scalar(site, 1)
    return batched_shape(site, 0, 2)


@define("ReverseSequence")
def reverse_sequence(site: Site) -> Shape:
    batch_axis, time_axis = site.attributes["batch_axis"], site.attributes["time_axis"]
    if {batch_axis, time_axis} != {0, 1}:
        site.fail("its batch and time axes must be 0 and 1, not {} and {}", batch_axis, time_axis)
    shape = batched_shape(site, 0, 2)
    if site.value(1).shape is not None:
        site.same(shape[batch_axis], site.shape(1, 1)[0], "the batch size and the count of lengths")
    return shape
