"""Resize and Upsample. Positions are fractions of integers, which keeps wholes and halves exact."""

import itertools
import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, TypeAlias

from epkit_api.dims import Dim, at_least, equal, is_positive, maximum, minimum, product
from epkit_api.graph import Node
from epkit_api.lowering.builder import Decline
from epkit_api.lowering.chains import chained
from epkit_api.lowering.copies import reshaped, scalar
from epkit_api.lowering.elements import BYTES
from epkit_api.lowering.emitter import Emitter
from epkit_api.lowering.integers import counted, integer
from epkit_api.lowering.operators import lowers
from epkit_api.lowering.primitives import Filter, Positions, Resizing
from epkit_api.lowering.terms import Term
from epkit_api.ops.semantics.resizing import (
    OLD_NEAREST_MODE,
    named_axes,
    resized_axes,
    scales_position,
)

Ratio: TypeAlias = tuple[Dim, Dim]
"""A scale, as the new size over the old."""

_LARGEST_TERM = 2**30  # of a fraction, so that 64 bits hold a position
_CROP = "tf_crop_and_resize"


@lowers("Resize", "Upsample")
def resize(builder: Emitter, node: Node) -> None:
    attributes, x, shape = node.attributes, builder.view(node.reads[0]), builder.shape(node.output)
    blends = attributes["mode"] != "nearest"
    if blends and x.dtype not in BYTES:
        builder.float_type(node.output)
    ratios = _ratios(builder, node)
    exact = _changes(builder, node, ratios)
    axes = dict(exact)
    if not blends:
        for axis, positions in exact.items():
            axes[axis] = _rounded(attributes["nearest_mode"], positions, ratios[axis])
    filter_ = _filter(attributes, ratios) if blends else None
    if filter_:
        turns = _in_turn(builder, sorted(axes, key=builder.order(x).index), ratios)
        axes = {axis: axes[axis] for axis in turns}
    is_cropped = attributes["coordinate_transformation_mode"] == _CROP
    y = builder.resize(Resizing(x, axes, blends, filter_, is_cropped, node.output)) if axes else x
    y = y if y.shape == shape else reshaped(builder, y, shape)
    term: Term = y if y.dtype == x.dtype else builder.apply("Saturate", y, dtype=x.dtype)
    if is_cropped:
        for axis, positions in exact.items():
            term = _extrapolated(builder, node, term, axis, positions)
    builder.set(node.output, y if term is y else chained(builder, shape, term, x.dtype))


def _changes(builder: Emitter, node: Node, ratios: Sequence[Ratio]) -> dict[int, Positions]:
    sizes, outputs = builder.shape(node.reads[0]), builder.shape(node.output)
    mode, regions = node.attributes["coordinate_transformation_mode"], _regions(builder, node)
    changes = {}
    for axis, (new, old) in enumerate(ratios):
        is_kept = new == old or (axis < min(2, len(sizes) - 2) and builder.assumes(equal(new, old)))
        region = regions.get(axis, (0.0, 1.0))
        if mode == _CROP and not (is_kept and region == (0, 1)):
            changes[axis] = _cropped(builder, sizes[axis], outputs[axis], region)
        elif not is_kept:
            changes[axis] = _positions(mode, sizes[axis], outputs[axis], new, old)
    return changes


def _positions(mode: str, size: Dim, output: Dim, new: Dim, old: Dim) -> Positions:
    if mode == "asymmetric":
        return Positions(output, old, 0, new)
    if mode == "align_corners":
        return Positions(output, size - 1, 0, maximum(output - 1, 1))
    start = old - new
    if mode == "half_pixel_symmetric":
        start = (size - 1) * new - (output - 1) * old
    elif mode == "pytorch_half_pixel":
        start *= minimum(output - 1, 1)
    elif mode == "tf_half_pixel_for_nn":
        start = old * is_positive(maximum(new - old, old - new))
    return Positions(output, 2 * old, start, 2 * new)


def _rounded(mode: str, exact: Positions, ratio: Ratio) -> Positions:
    """The positions, shifted so that rounding down gives the nearest element."""
    output, step, start, divisor = exact
    shifts: dict[str, Dim] = {
        "floor": 0,
        "round_prefer_floor": divisor - 1,
        "round_prefer_ceil": divisor,
        "ceil": 2 * divisor - 1,
        OLD_NEAREST_MODE: (2 * divisor - 1) * is_positive(ratio[1] - ratio[0]),
    }
    return Positions(output, 2 * step, 2 * start + shifts[mode], 2 * divisor)


def _filter(attributes: Mapping[str, Any], ratios: Sequence[Ratio]) -> Filter | None:
    is_cubic, is_stretched = attributes["mode"] == "cubic", attributes.get("antialias")
    if not is_cubic and not is_stretched:
        return None
    stretches = {
        axis: (maximum(old, maximum(new, 1)), maximum(new, 1)) if is_stretched else (1, 1)
        for axis, (new, old) in enumerate(ratios)
    }
    coefficient = float(attributes["cubic_coeff_a"]) if is_cubic else None
    return Filter(coefficient, stretches, bool(attributes.get("exclude_outside")))


def _in_turn(builder: Emitter, axes: list[int], ratios: Sequence[Ratio]) -> list[int]:
    """As given, unless an axis would grow well before another shrinks."""
    pairs = itertools.combinations([ratios[axis] for axis in axes], 2)
    if builder.assumes(*(at_least(4 * c * b, a * d) for (a, b), (c, d) in pairs)):
        return axes
    estimate = builder.facts.estimate
    return sorted(axes, key=lambda a: estimate(ratios[a][0]) / max(estimate(ratios[a][1]), 1))


def _ratios(builder: Emitter, node: Node) -> list[Ratio]:
    sizes, at = builder.shape(node.reads[0]), scales_position(node)
    given = node.input(at)
    if given is None or product(builder.shape(given)) == 0:
        if node.attributes.get("keep_aspect_ratio_policy", "stretch") != "stretch":
            return _common_ratio(builder, node)
        return list(zip(builder.shape(node.output), sizes, strict=True))
    scales = builder.site(node).constant(at).ravel().tolist()
    axes = resized_axes(node.attributes, [1] * len(sizes), scales=scales)
    if any(max(axis.scale.as_integer_ratio()) > _LARGEST_TERM for axis in axes):
        raise Decline("a scale of its Resize is no fraction of 30-bit integers")
    return [axis.scale.as_integer_ratio() for axis in axes]


def _common_ratio(builder: Emitter, node: Node) -> list[Ratio]:
    """The smallest or the largest of the named axes' scales, for all of them."""
    sizes = builder.shape(node.reads[0])
    axes, wanted = named_axes(node.attributes, len(sizes)), builder.site(node).dims(3)
    sign = 1 if node.attributes["keep_aspect_ratio_policy"] == "not_larger" else -1
    (new, old), *others = zip(map(builder.known, wanted), (sizes[a] for a in axes), strict=True)
    for other_new, other_old in others:
        lead = sign * (new * other_old - other_new * old)
        if not builder.assumes(at_least(0, lead)):
            yields = 1 if builder.assumes(at_least(lead, 1)) else is_positive(lead)
            new, old = new + (other_new - new) * yields, old + (other_old - old) * yields
    return [(new, old) if axis in axes else (1, 1) for axis in range(len(sizes))]


def _regions(builder: Emitter, node: Node) -> dict[int, tuple[float, float]]:
    given = node.input(1)
    is_cropped = node.attributes["coordinate_transformation_mode"] == _CROP
    if not is_cropped or given is None or product(builder.shape(given)) == 0:
        return {}
    if given.constant is None:
        raise Decline("the region of its Resize must be a constant")
    ends = given.constant.read().ravel().tolist()
    axes = named_axes(node.attributes, len(builder.shape(node.output)))
    if len(ends) != 2 * len(axes) or not all(map(math.isfinite, ends)):
        raise Decline("the region of its Resize must be two finite numbers for each axis")
    return dict(zip(axes, zip(ends, ends[len(axes) :], strict=False), strict=False))


def _cropped(builder: Emitter, size: Dim, output: Dim, region: tuple[float, float]) -> Positions:
    unit = max(Fraction(end).denominator for end in region)
    first, last = (int(Fraction(end) * unit) for end in region)
    is_small = max(unit, abs(first), abs(last)) <= _LARGEST_TERM
    if not is_small or not builder.assumes(at_least(_LARGEST_TERM // 4, size * output)):
        raise Decline("the region of its Resize is too fine for 64-bit integers")
    steps = maximum(output - 1, 0)
    start = 2 * first * steps + (first + last) * (1 - is_positive(steps))
    span = size - 1
    return Positions(output, 2 * (last - first) * span, start * span, 2 * unit * maximum(steps, 1))


def _extrapolated(builder: Emitter, node: Node, term: Term, axis: int, exact: Positions) -> Term:
    f, sizes, dtype = builder.apply, builder.shape(node.reads[0]), builder.dtype(node.output)
    filler = node.attributes["extrapolation_value"]
    if dtype not in builder.floats and not (dtype.kind in "iu" and filler == 0):
        raise Decline("it extrapolates integers only with 0")
    places = counted(builder, exact.output, exact.start, exact.step, inner=len(sizes) - 1 - axis)
    end = integer(builder, (sizes[axis] - 1) * exact.divisor)
    is_outside = f("Or", f("Less", places, integer(builder, 0)), f("Less", end, places))
    return f("Where", is_outside, scalar(builder, filler, dtype), term)
