"""Which elements Slice keeps and how many Pad adds, for shape rules and for lowering."""

from typing import NamedTuple

from epkit_api.dims import MAX_SIZE, Dim, at_least, bounds, ceil_divide, maximum, minimum
from epkit_api.ops.checks.expectations import expect_choice
from epkit_api.ops.checks.operands import axis_count
from epkit_api.ops.site import Site

# Exporters spell "to the end" as INT64_MAX, INT32_MAX or a billion.
_LIKELY_PAST_THE_END = 2**24


class AxisRange(NamedTuple):
    """The positions `start + i * step` for `i < length`, all inside the axis.

    Where the length is 0, the start means nothing.
    """

    start: Dim
    step: int
    length: Dim


class Padding(NamedTuple):
    """What is added at each end of an axis. A negative amount removes elements.

    Removing comes first: the modes other than "constant" repeat what is left, as often as needed.
    """

    before: Dim
    after: Dim


def slice_ranges(site: Site) -> list[AxisRange]:
    """What a Slice keeps of each axis of its input. Raises NotKnown if that depends on data."""
    shape, axes = site.shape(0), sliced_axes(site)
    starts, ends = site.dims(1), site.dims(2)
    steps = site.ints(4) if site.has(4) else (1,) * len(axes)
    if not len(starts) == len(ends) == len(axes) == len(steps):
        counts = [len(starts), len(ends), len(axes), len(steps)]
        site.fail("its starts, ends, axes and steps must be equally many, but are {}", counts)
    if 0 in steps:
        site.fail("its steps {} must not be 0", list(steps))
    ranges = [AxisRange(0, 1, size) for size in shape]
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        ranges[axis] = _axis_range(site, shape[axis], start, end, step)
    return ranges


def sliced_axes(site: Site) -> tuple[int, ...]:
    """The axes that a Slice's starts and ends apply to."""
    axes = site.ints(3) if site.has(3) else range(axis_count(site, 1))
    return site.axes(axes, len(site.shape(0)))


def pad_amounts(site: Site) -> list[Padding]:
    """What a Pad adds to each axis of its input. Raises NotKnown if that depends on data."""
    shape, axes, pads = site.shape(0), padded_axes(site), site.dims(1)
    if len(pads) != 2 * len(axes):
        site.fail("expected {} pads for {} axes, got {}", 2 * len(axes), len(axes), list(pads))
    expect_choice(site, "mode", "constant", "reflect", "edge", "wrap")
    amounts = [Padding(0, 0)] * len(shape)
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        amounts[axis] = Padding(before, after)
        message = "the pads {} remove more than the shape {} holds"
        site.require(at_least(shape[axis] + before + after, 0), message, pads, shape)
        if site.attributes["mode"] != "constant":
            left = shape[axis] + minimum(before, 0) + minimum(after, 0)
            needed = minimum(maximum(maximum(before, after), 0), 1)
            message = "the pads {} leave nothing to repeat on axis {} of the shape {}"
            site.require(at_least(left, needed), message, pads, axis, shape)
    return amounts


def padded_axes(site: Site) -> tuple[int, ...]:
    """The axes that a Pad's amounts apply to."""
    rank = len(site.shape(0))
    return site.axes(site.ints(3) if site.has(3) else range(rank), rank)


def step_count(site: Site, distance: Dim, step: Dim) -> Dim:
    """How many positions, a positive `step` apart, lie in a half-open interval of that length."""
    return ceil_divide(_no_less(site, distance, 0), step)


def _axis_range(site: Site, size: Dim, start: Dim, end: Dim, step: int) -> AxisRange:
    if step > 0:
        start = _position(site, start, size, 0, size)
        distance = _position(site, end, size, 0, size) - start
    else:
        start = _position(site, start, size, 0, size - 1)
        distance = start - _position(site, end, size, -1, size - 1)
    length = step_count(site, distance, min(abs(step), MAX_SIZE))
    # A step that is never taken could overflow when it is multiplied by a stride.
    return AxisRange(start, step if bounds(length)[1] > 1 and abs(step) < MAX_SIZE else 1, length)


def _position(site: Site, index: Dim, size: Dim, first: int, last: Dim) -> Dim:
    """The index counted from the front, raised to `first` and then lowered to `last`."""
    low, high = bounds(index)
    if low >= MAX_SIZE or (low >= _LIKELY_PAST_THE_END and site.assume(at_least(index, size))):
        return last
    if high < -MAX_SIZE or (
        high <= -_LIKELY_PAST_THE_END and site.assume(at_least(-1, index + size))
    ):
        return minimum(first, last)
    # `-n` and `1 - n` count from the back, unless n is tiny.
    signs = [(at_least(index, 0), False), (at_least(-1, index), True)]
    for condition, from_back in reversed(signs) if high <= 1 else signs:
        if site.assume(condition):
            position = _no_less(site, index + size, first) if from_back else index
            break
    else:
        is_negative = minimum(maximum(-index, 0), 1)
        position = maximum(index + is_negative * size, first)
    return position if site.assume(at_least(last, position)) else minimum(position, last)


def _no_less(site: Site, dim: Dim, least: int) -> Dim:
    return dim if site.assume(at_least(dim, least)) else maximum(dim, least)
