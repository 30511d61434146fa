"""The positions that a kernel's taps touch, once the sizes are numbers."""

from collections.abc import Sequence

from epkit_api.dims import Dim
from epkit_api.ops.semantics.windows import Window

WORKING_ELEMENTS = 2**21
"""Temporaries that outgrow the result, such as unfolded patches, come in pieces of this size."""


def number(dim: Dim) -> int:
    """A dimension that was computed from the sizes of real arrays."""
    assert isinstance(dim, int)
    return dim


def output_sizes(windows: Sequence[Window]) -> tuple[int, ...]:
    sizes = tuple(number(window.output) for window in windows)
    if min(sizes, default=0) < 0:
        raise ValueError(f"the windows do not fit: the output would have the sizes {list(sizes)}")
    return sizes


def overlap(first: int, step: int, count: int, length: int) -> tuple[slice, slice]:
    """The `i < count` for which `first + i * step` is in `range(length)`, and those positions."""
    start = max(0, -(first // step))
    stop = min(count, -((first - length) // step))
    if stop <= start:
        return slice(0, 0), slice(0, 0)
    return slice(start, stop), slice(first + start * step, first + (stop - 1) * step + 1, step)


def tap_overlap(window: Window, tap: int, count: int, length: int) -> tuple[slice, slice]:
    """Which of `count` windows have this tap within an axis of `length`, and where it is then."""
    return overlap(tap * window.dilation - number(window.before), window.stride, count, length)


def pieces(count: int, elements_each: int) -> list[slice]:
    """`range(count)` in slices that each need about `WORKING_ELEMENTS` at most."""
    step = max(1, WORKING_ELEMENTS // max(1, elements_each))
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]
