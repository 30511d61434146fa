"""Resize and Upsample, of floats and of 8-bit images."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from epkit_api import Node, Value
from epkit_api.dims import Dim, at_least, ceil_divide, equal, maximum, minimum, product
from epkit_api.ops.semantics.resizing import (
    OLD_NEAREST_MODE,
    named_axes,
    resized_axes,
    scales_position,
)
from epkit_api.toolkit.views import Order, View, channels_last
from epkit_cpu.lowering.builder import FLOAT, Builder
from epkit_cpu.lowering.chain import Chain, computed, element_type
from epkit_cpu.lowering.copies import dense, reshaped, with_adjacent
from epkit_cpu.lowering.integer.codes import BYTES
from epkit_cpu.lowering.placement import placed
from epkit_cpu.lowering.registry import Decline, lowers

_LARGEST_TERM = 2**30  # of a scale as a fraction, so that the kernel's integers hold a position


class _Axis(NamedTuple):
    """Output `i` lies at `(i * step + start) / divisor` of the input."""

    output: Dim
    step: Dim = 1
    start: Dim = 0
    divisor: Dim = 1


@lowers("Resize", "Upsample")
def resize(builder: Builder, node: Node) -> None:
    dtype = builder.dtype(node.output)
    if dtype != FLOAT and dtype not in BYTES:
        raise Decline
    attributes, sizes = node.attributes, builder.shape(node.reads[0])
    blends = attributes["mode"] != "nearest"
    changes: dict[int, _Axis] = {}
    outputs = builder.shape(node.output)
    ratios = _ratios(builder, node)
    for axis, (new, old) in enumerate(ratios):
        is_kept = axis < min(2, len(sizes) - 2) and builder.facts.assume(equal(new, old))
        if new != old and not is_kept:
            exact = _positions(attributes, sizes[axis], outputs[axis], new, old)
            shrinks = builder.facts.estimate(new) < builder.facts.estimate(old)
            changes[axis] = exact if blends else _rounded(attributes, exact, shrinks)
    x = builder.view(node.reads[0])
    if attributes["mode"] == "cubic" or (blends and attributes.get("antialias")):
        x = x if dtype == FLOAT else computed(builder, sizes, x)
        for axis in _in_turn(builder, sorted(changes, key=builder.order(x).index), ratios):
            x = _filtered(builder, attributes, x, axis, changes[axis], ratios[axis])
    else:
        x = _interpolated(builder, x, changes, blends, node.output)
    x = reshaped(builder, x, outputs) if x.shape != outputs else x
    builder.set(node.output, x if x.dtype == dtype else Chain((node,), outputs, dtype, x))


def _interpolated(
    builder: Builder, x: View, changes: dict[int, _Axis], blends: bool, result: Value
) -> View:
    """From the nearest element, or the nearest two, along each axis."""
    # A single pixel has every order, and a convolution is likely to follow.
    has_pixels = x.rank > 3 and 1 not in changes and x.is_adjacent(1)
    order = channels_last(x.rank) if has_pixels else builder.order(x)
    grows = builder.facts.estimate(product(builder.shape(result))) > builder.facts.estimate(x.size)
    if builder.graph.is_output(result) and grows:
        order = tuple(range(x.rank))  # transposing costs less before it grows
    while changes:
        at = min(map(order.index, changes))
        axes = [changes.pop(axis) for axis in order[at : at + 2] if axis in changes]
        # Bytes must be rounded only once, and the fast way to enlarge planes takes floats.
        if x.dtype != FLOAT and ((blends and changes) or (grows and at + len(axes) == x.rank)):
            x = computed(builder, x.shape, x)
        is_last = not changes and result.dtype == FLOAT
        x = _resized(builder, x, order, at, axes, blends, result if is_last else None)
    return x


def _in_turn(builder: Builder, axes: list[int], ratios: Sequence[tuple[Dim, Dim]]) -> list[int]:
    """As given, unless an axis would grow well before another shrinks."""
    pairs = itertools.combinations([ratios[axis] for axis in axes], 2)
    if all(builder.facts.assume(at_least(4 * c * b, a * d)) for (a, b), (c, d) in pairs):
        return axes
    estimate = builder.facts.estimate
    return sorted(axes, key=lambda a: estimate(ratios[a][0]) / max(estimate(ratios[a][1]), 1))


def _filtered(
    builder: Builder,
    attributes: Mapping[str, Any],
    x: View,
    axis: int,
    change: _Axis,
    ratio: tuple[Dim, Dim],
) -> View:
    """One axis, by a filter whose vectors run along the axes inside it."""
    order, is_cubic = builder.order(x), attributes["mode"] == "cubic"
    long_axes = [other for other in order if x.shape[other] != 1]
    if long_axes[1:] and long_axes[-1] == axis:
        order = (*(other for other in order if other != long_axes[-2]), long_axes[-2])
    narrow = maximum(ratio[0], 1) if attributes.get("antialias") else 1
    wide = maximum(ratio[1], narrow) if attributes.get("antialias") else 1
    reach = ceil_divide((2 if is_cubic else 1) * wide, narrow)
    tables: dict[str, Any] = {
        "ranges": builder.new((change.output, 2), np.dtype(np.int64)),
        "weights": builder.new((change.output, 2 * reach)),
        "reach": reach,
    }
    builder.emit(
        "filter_taps",
        **tables,
        axis={**change._asdict(), "size": x.shape[axis]},
        wide=wide,
        narrow=narrow,
        is_cubic=int(is_cubic),
        drops_outside=int(bool(attributes.get("exclude_outside"))),
        cubic_coefficient=attributes.get("cubic_coeff_a", 0.0),
    )
    sizes, at = x.transposed(order).shape, order.index(axis)
    output = builder.new((*x.shape[:axis], change.output, *x.shape[axis + 1 :]), order=order)
    builder.emit(
        "filter",
        **tables,
        input=dense(builder, x, order),
        output=output,
        outer=product(sizes[:at]),
        size=sizes[at],
        outputs=change.output,
        inner=product(sizes[at + 1 :]),
    )
    return output


def _ratios(builder: Builder, node: Node) -> list[tuple[Dim, Dim]]:
    """Each axis's scale as a fraction."""
    sizes, at = builder.shape(node.reads[0]), scales_position(node)
    given = node.input(at)
    if node.attributes["coordinate_transformation_mode"].startswith("tf_"):
        raise Decline
    if given is None or product(builder.shape(given)) == 0:
        if node.attributes.get("keep_aspect_ratio_policy", "stretch") != "stretch":
            return _common_ratio(builder, node)
        return list(zip(builder.shape(node.output), sizes, strict=True))
    scales = builder.site(node).constant(at).ravel().tolist()
    axes = resized_axes(node.attributes, [1] * len(sizes), scales=scales)
    if any(max(axis.scale.as_integer_ratio()) > _LARGEST_TERM for axis in axes):
        raise Decline
    return [axis.scale.as_integer_ratio() for axis in axes]


def _common_ratio(builder: Builder, node: Node) -> list[tuple[Dim, Dim]]:
    """The smallest or the largest of the named axes' scales, for all of them."""
    sizes = builder.shape(node.reads[0])
    axes, wanted = named_axes(node.attributes, len(sizes)), builder.site(node).dims(3)
    if not builder.facts.knows(wanted):
        raise Decline
    sign = 1 if node.attributes["keep_aspect_ratio_policy"] == "not_larger" else -1
    (new, old), *others = zip(wanted, (sizes[axis] for axis in axes), strict=True)
    for other_new, other_old in others:
        stays = at_least(sign * other_new * old, sign * new * other_old)
        if not builder.facts.assume(stays):
            if not builder.facts.assume(stays.negated()):
                raise Decline
            new, old = other_new, other_old
    return [(new, old) if axis in axes else (1, 1) for axis in range(len(sizes))]


def _positions(attributes: Mapping[str, Any], size: Dim, output: Dim, new: Dim, old: Dim) -> _Axis:
    mode = attributes["coordinate_transformation_mode"]
    if mode == "asymmetric":
        return _Axis(output, old, 0, new)
    if mode == "align_corners":
        return _Axis(output, size - 1, 0, maximum(output - 1, 1))
    start = old - new
    if mode == "half_pixel_symmetric":
        start = (size - 1) * new - (output - 1) * old
    elif mode == "pytorch_half_pixel":
        start *= minimum(output - 1, 1)
    return _Axis(output, 2 * old, start, 2 * new)


def _rounded(attributes: Mapping[str, Any], axis: _Axis, shrinks: bool) -> _Axis:
    """The positions, shifted so that rounding down gives the nearest element."""
    mode = attributes["nearest_mode"]
    if mode == OLD_NEAREST_MODE:
        mode = "ceil" if shrinks else "floor"
    shifts: dict[str, Dim] = {
        "floor": 0,
        "round_prefer_floor": axis.divisor - 1,
        "round_prefer_ceil": axis.divisor,
        "ceil": 2 * axis.divisor - 1,
    }
    return _Axis(axis.output, 2 * axis.step, 2 * axis.start + shifts[mode], 2 * axis.divisor)


def _resized(
    builder: Builder,
    x: View,
    order: Order,
    at: int,
    axes: Sequence[_Axis],
    blends: bool,
    result: Value | None,
) -> View:
    """One pass, over the one or two axes from position `at` of the order on."""
    end, sizes, shape = at + len(axes), x.transposed(order).shape, list(x.shape)
    for axis, change in zip(order[at:end], axes, strict=True):
        shape[axis] = change.output
    outer, inner, missing = product(sizes[:at]), product(sizes[end:]), 2 - len(axes)
    blocks = (outer, *[1] * missing, *sizes[at:end], inner)
    source = with_adjacent(builder, reshaped(builder, x.transposed(order), blocks))
    if result is not None and end == x.rank - 1:
        output, stride = placed(builder, result, order)
    else:
        output, stride = builder.new(tuple(shape), x.dtype, order), inner
    down, across = (
        {**axis._asdict(), "size": source.shape[index], "pitch": source.strides[index]}
        for index, axis in enumerate([*[_Axis(1)] * missing, *axes], 1)
    )
    builder.emit(
        "resize",
        input=source,
        output=output,
        type=element_type(builder, x.dtype),
        blends=int(blends),
        outer=outer,
        outer_pitch=source.strides[0],
        inner=inner,
        output_stride=stride,
        y=down,
        x=across,
    )
    return output
