"""Where the windows of a convolution or a pooling lie, with `auto_pad` and `ceil_mode` resolved.

Attributes that do not fit raise ValueError.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from epkit_api.dims import Dim, Facts, Shape, at_least, ceil_divide, maximum, minimum
from epkit_api.ops.checks.expectations import blaming
from epkit_api.ops.site import Site

_SAME = ("SAME_UPPER", "SAME_LOWER")


class Window(NamedTuple):
    """One spatial axis, from an input of length `size` to an output of length `output`.

    Sliding, tap `t` of output `i` reads input `i * stride + t * dilation - before`. Under
    `ceil_mode` the last window may reach past the padding `after`; that part counts in no average.

    Transposed, tap `t` of input `i` adds to output `i * stride + t * dilation - before`. `before`
    and `after` are cut off the full result, and a negative `after` lengthens it with zeros.
    """

    size: Dim
    kernel: int
    stride: int
    dilation: int
    before: Dim
    after: Dim
    output: Dim

    @property
    def span(self) -> int:
        """How many positions the kernel covers, with its gaps."""
        return (self.kernel - 1) * self.dilation + 1


def sliding_windows(
    attributes: Mapping[str, Any], sizes: Sequence[Dim], kernel: Sequence[int]
) -> list[Window]:
    """The geometry of Conv. An output is negative if the input is too short."""
    auto_pad, rounds_up = _auto_pad(attributes), bool(attributes.get("ceil_mode"))
    return [
        _keeping_size(window, auto_pad) if auto_pad in _SAME else _counted(window, rounds_up)
        for window in _as_declared(attributes, sizes, kernel)
    ]


def pooling_windows(
    attributes: Mapping[str, Any], sizes: Sequence[Dim], facts: Facts
) -> list[Window]:
    """As `sliding_windows`, but an input that is less than a stride too short gets one window."""
    windows = sliding_windows(attributes, sizes, attributes["kernel_shape"])
    if attributes.get("ceil_mode") or _auto_pad(attributes) in _SAME:
        return windows
    counts_padding = bool(attributes.get("count_include_pad"))
    return [_overhanging(window, counts_padding, facts) for window in windows]


def transposed_windows(
    attributes: Mapping[str, Any], sizes: Sequence[Dim], kernel: Sequence[int]
) -> list[Window]:
    """The geometry of ConvTranspose and MaxUnpool."""
    auto_pad, rank = _auto_pad(attributes), len(sizes)
    extras = _numbers("output_padding", attributes.get("output_padding") or (0,) * rank, rank, 0)
    wanted = attributes.get("output_shape")
    if wanted:  # Some exporters put the batch and the channels in front.
        wanted = _numbers(
            "output_shape", wanted[2:] if len(wanted) == rank + 2 else wanted, rank, 0
        )
    windows = []
    for axis, window in enumerate(_as_declared(attributes, sizes, kernel)):
        extra = extras[axis]
        if extra >= max(window.stride, window.dilation):
            raise ValueError(
                f"output_padding must be less than the stride or the dilation, but is {extra}"
                f" beside {window.stride} and {window.dilation}"
            )
        full = (window.size - 1) * window.stride + window.span
        before, output = window.before, full + extra - window.before - window.after
        if wanted or auto_pad in _SAME:
            output = wanted[axis] if wanted else window.size * window.stride
            before = _leading_half(maximum(full + extra - output, 0), auto_pad)
        windows.append(window._replace(before=before, after=full - before - output, output=output))
    return windows


def sliding_sizes(site: Site, sizes: Shape, kernel: Sequence[int]) -> Shape:
    """For a shape rule: the outputs of `sliding_windows`, with their constraints stated."""
    with blaming(site):
        return _fitting_sizes(site, sliding_windows(site.attributes, sizes, kernel))


def pooling_sizes(site: Site, sizes: Shape) -> Shape:
    """For a shape rule: the outputs of `pooling_windows`, with their constraints stated."""
    with blaming(site):
        return _fitting_sizes(site, pooling_windows(site.attributes, sizes, site.facts))


def transposed_sizes(site: Site, sizes: Shape, kernel: Sequence[int]) -> Shape:
    """For a shape rule: the outputs of `transposed_windows`."""
    with blaming(site):
        return tuple(window.output for window in transposed_windows(site.attributes, sizes, kernel))


def _fitting_sizes(site: Site, windows: Sequence[Window]) -> Shape:
    for window in windows:
        message = "a window of {} does not fit an axis of {} with padding {} and {}"
        details = window.span, window.size, window.before, window.after
        site.require(at_least(window.output, 0), message, *details)
    return tuple(window.output for window in windows)


def _overhanging(window: Window, counts_padding: bool, facts: Facts) -> Window:
    """ONNX Runtime rounds the number of strides towards zero, and models have come to need it."""
    needed = window.span - window.before - window.after
    can_overhang = window.stride > 1 and maximum(needed, 1) != 1
    # Assuming that the window fits keeps the sizes of a whole network plain quotients.
    if not can_overhang or facts.assume(at_least(window.size, needed)):
        return window
    too_short = maximum(needed - window.stride, 0)
    output = maximum(window.output, minimum(window.size - too_short, 1))
    overhang = maximum(needed - window.size, 0) if counts_padding else 0
    return window._replace(after=window.after + overhang, output=output)


def _keeping_size(window: Window, auto_pad: str) -> Window:
    output = ceil_divide(window.size, window.stride)
    total = (output - 1) * window.stride + window.span - window.size
    if window.span < window.stride:
        total = maximum(total, 0) if window.span > 1 else 0
    before = _leading_half(total, auto_pad)
    return window._replace(before=before, after=total - before, output=output)


def _counted(window: Window, rounds_up: bool) -> Window:
    # Counted from the end of the input. Rounding up adds no window that starts in the padding.
    last_start = window.after - window.span
    if rounds_up:
        last_start = minimum(last_start + window.stride - 1, -1)
    return window._replace(output=(window.before + window.size + last_start) // window.stride + 1)


def _leading_half(total: Dim, auto_pad: str) -> Dim:
    return total // 2 if auto_pad == "SAME_UPPER" else ceil_divide(total, 2)


def _as_declared(
    attributes: Mapping[str, Any], sizes: Sequence[Dim], kernel: Sequence[int]
) -> list[Window]:
    """Windows with the explicit padding, and no output yet."""
    rank = len(sizes)
    kernel = _numbers("the kernel's shape", kernel, rank, 1)
    strides = _numbers("strides", attributes.get("strides") or (1,) * rank, rank, 1)
    dilations = _numbers("dilations", attributes.get("dilations") or (1,) * rank, rank, 1)
    explicit = attributes.get("pads") if _auto_pad(attributes) == "NOTSET" else None
    pads = _numbers("pads", explicit or (0, 0) * rank, 2 * rank, 0)
    return [
        Window(size, kernel[i], strides[i], dilations[i], pads[i], pads[rank + i], 0)
        for i, size in enumerate(sizes)
    ]


def _auto_pad(attributes: Mapping[str, Any]) -> str:
    auto_pad: str = attributes.get("auto_pad") or "NOTSET"
    if auto_pad not in (choices := ["NOTSET", "VALID", *_SAME]):
        raise ValueError(f"auto_pad must be one of {choices}, but is {auto_pad!r}")
    return auto_pad


def _numbers(what: str, numbers: Sequence[int], count: int, least: int) -> Sequence[int]:
    if len(numbers) != count or any(number < least for number in numbers):
        raise ValueError(f"{what} must be {count} numbers of {least} or more, not {list(numbers)}")
    return numbers
