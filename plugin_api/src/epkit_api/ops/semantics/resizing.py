"""What Resize and Upsample compute: each axis's new size, and the sources of its elements.

Scales and sizes that do not fit raise ValueError.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from epkit_api.dims import Dim, Expr, maximum, minimum
from epkit_api.graph import Array, Node

OLD_NEAREST_MODE = "floor_up_ceil_down"
"""How Upsample and opset 10's Resize round. No later `nearest_mode` does the same."""


class ResizedAxis(NamedTuple):
    size: int
    output: int
    scale: Fraction
    """Not always `output / size`: a given scale counts as it is, though the output is rounded."""
    start: float = 0.0
    end: float = 1.0

    @property
    def is_unchanged(self) -> bool:
        return self.scale == 1 and (self.output, self.start, self.end) == (self.size, 0, 1)


class Sources(NamedTuple):
    """Along one axis, output `i` is the sum over `t` of `weights[i, t] * input[indices[i, t]]`."""

    indices: Array
    """int64, of shape (output, taps), and all within the axis."""
    weights: Array
    """float64. In nearest mode there is one tap, of weight 1."""
    outside: Array
    """For each output, whether it is `extrapolation_value` instead."""


def scales_position(node: Node) -> int:
    """Which input holds the scales. From opset 11 the region precedes it, and the sizes follow."""
    return 2 if node.op_type == "Resize" and node.version >= 11 else 1


def named_axes(attributes: Mapping[str, Any], rank: int) -> list[int]:
    """The axes that the region, the scales and the sizes refer to."""
    given = attributes.get("axes") or range(rank)
    axes = [axis % rank for axis in given if -rank <= axis < rank]
    if len(set(axes)) != len(given):
        raise ValueError(f"axes must be different axes of rank {rank}, but are {list(given)}")
    return axes


def scaled_size(size: Dim, scale: float) -> Dim | None:
    """floor(size * scale), or None if `size` is symbolic and no expression gives that.

    The product is rounded to float32 first, as exporters expect: 10 * 0.7 is 7, not 6.9999999.
    """
    ratio = _as_ratio(scale)
    # Within half a unit in the last place, a product that falls short rounds up to the whole.
    if ratio.denominator <= 4096 and (ratio - Fraction(scale)) * 2**25 < ratio:
        return size * ratio.numerator // ratio.denominator
    return None if isinstance(size, Expr) else math.floor(np.float32(size * scale))


def fitted_sizes(policy: str, sizes: Sequence[Dim], wanted: Sequence[Dim]) -> list[Dim]:
    """The outputs for `wanted` under a `keep_aspect_ratio_policy`."""
    if policy == "stretch":
        return list(wanted)
    if 0 in sizes:
        raise ValueError(f"the empty sizes {list(sizes)} have no aspect ratio to keep")
    # Rounding keeps the order, so it may come before the choice among the axes' scales.
    candidates = [
        [
            new if old == size else (2 * size * new + old) // (2 * old)
            for old, new in zip(sizes, wanted, strict=True)
        ]
        for size in sizes
    ]
    choose = minimum if policy == "not_larger" else maximum
    return [functools.reduce(choose, options) for options in candidates]


def resized_axes(
    attributes: Mapping[str, Any],
    shape: Sequence[int],
    region: Sequence[float] = (),
    scales: Sequence[float] = (),
    sizes: Sequence[int] = (),
) -> list[ResizedAxis]:
    """One entry for every axis of the input. An omitted input is empty."""
    axes = named_axes(attributes, len(shape))
    olds = [shape[axis] for axis in axes]
    if sorted([len(scales), len(sizes)]) != [0, len(axes)]:
        raise ValueError(
            f"expected either {len(axes)} scales or {len(axes)} sizes,"
            f" but got the scales {list(scales)} and the sizes {list(sizes)}"
        )
    outputs: Sequence[Dim | None]
    if scales:
        outputs, ratios = list(map(scaled_size, olds, scales)), list(map(_as_ratio, scales))
    else:
        policy = attributes.get("keep_aspect_ratio_policy", "stretch")
        outputs, ratios = fitted_sizes(policy, olds, sizes), _fitted_scales(policy, olds, sizes)
    if attributes["coordinate_transformation_mode"] != "tf_crop_and_resize" or not region:
        region = [0.0] * len(axes) + [1.0] * len(axes)
    if len(region) != 2 * len(axes) or not all(map(math.isfinite, region)):
        raise ValueError(f"roi must be {2 * len(axes)} finite numbers, but is {list(region)}")
    result = [ResizedAxis(size, size, Fraction(1)) for size in shape]
    for i, (axis, output) in enumerate(zip(axes, outputs, strict=True)):
        assert isinstance(output, int)
        result[axis] = ResizedAxis(olds[i], output, ratios[i], region[i], region[len(axes) + i])
    return result


def sources_of(attributes: Mapping[str, Any], axis: ResizedAxis) -> Sources:
    """Where each output along the axis comes from. The axes can be resized in any order."""
    if axis.is_unchanged or not axis.output:
        own = np.arange(axis.output, dtype=np.int64)[:, None]
        return Sources(own, np.ones(own.shape), np.zeros(axis.output, bool))
    mode, last = attributes["coordinate_transformation_mode"], axis.size - 1
    positions, outside = _positions(mode, axis), np.zeros(axis.output, bool)
    if mode == "tf_crop_and_resize":
        outside = (positions < 0) | (positions > last)
        positions = np.clip(positions, 0, last)
    if attributes["mode"] == "nearest":
        indices = _nearest(attributes["nearest_mode"], positions, axis.scale)[:, None]
        weights = np.ones(indices.shape)
    else:
        indices, weights = _filtered(attributes, axis, positions)
    return Sources(np.clip(indices, 0, last).astype(np.int64), weights, outside)


def cubic_weights(distance: Array, a: float) -> Array:
    """Keys' cubic convolution kernel."""
    d = np.abs(distance)
    return np.where(
        d >= 2, 0, (d - 1) * np.where(d <= 1, ((a + 2) * d - 1) * d - 1, a * (d - 2) ** 2)
    )


def _as_ratio(scale: float) -> Fraction:
    """The small fraction that a float32 scale was rounded from, such as 1/3, or else its value."""
    if not 0 < scale < math.inf:
        raise ValueError(f"a scale must be positive and finite, but is {scale}")
    simple = Fraction(scale).limit_denominator(4096)
    return simple if float(np.float32(float(simple))) == scale else Fraction(scale)


def _fitted_scales(policy: str, sizes: Sequence[int], wanted: Sequence[int]) -> list[Fraction]:
    pairs = list(zip(sizes, wanted, strict=True))
    if any(new < 0 or (new and not old) for old, new in pairs):
        raise ValueError(f"the sizes {list(sizes)} cannot be resized to {list(wanted)}")
    scales = [Fraction(new, old) if old else Fraction(1) for old, new in pairs]
    if policy == "stretch" or not scales:
        return scales
    return [min(scales) if policy == "not_larger" else max(scales)] * len(scales)


def _positions(mode: str, axis: ResizedAxis) -> Array:
    """Each output's place in the input. One division of integers keeps wholes and halves exact."""
    i, last, steps = np.arange(axis.output, dtype=np.float64), axis.size - 1, axis.output - 1
    new, old = map(float, axis.scale.as_integer_ratio())
    if mode == "asymmetric":
        return i * old / new
    if mode == "tf_half_pixel_for_nn":
        return (2 * i + 1) * old / (2 * new)
    if mode == "half_pixel_symmetric":
        return ((2 * i - steps) * old + last * new) / (2 * new)
    if mode == "align_corners":
        return i * last / max(steps, 1)
    if mode == "tf_crop_and_resize":
        if not steps:
            return np.full(1, (axis.start + axis.end) * last / 2)
        return (axis.start * (steps - i) + axis.end * i) * last / steps
    if mode == "pytorch_half_pixel" and not steps:
        return np.zeros(1)
    return ((2 * i + 1) * old - new) / (2 * new)


def _nearest(mode: str, positions: Array, scale: Fraction) -> Array:
    if mode == OLD_NEAREST_MODE:
        mode = "ceil" if scale < 1 else "floor"
    shift = {"round_prefer_floor": -0.5, "round_prefer_ceil": 0.5}.get(mode, 0)
    rounding = np.floor if mode in ("floor", "round_prefer_ceil") else np.ceil
    indices: Array = rounding(positions + shift)
    return indices


def _filtered(
    attributes: Mapping[str, Any], axis: ResizedAxis, positions: Array
) -> tuple[Array, Array]:
    """The indices around each position, some of them past the axis's ends, and their weights."""
    is_cubic = attributes["mode"] == "cubic"
    squeeze = min(axis.scale, Fraction(1)) if attributes.get("antialias") else Fraction(1)
    reach = math.ceil((2 if is_cubic else 1) / squeeze)
    indices = np.floor(positions)[:, None] + np.arange(1 - reach, 1 + reach)
    distance = (indices - positions[:, None]) * squeeze.numerator / squeeze.denominator
    if is_cubic:
        weights = cubic_weights(distance, attributes["cubic_coeff_a"])
    else:
        weights = np.maximum(1 - np.abs(distance), 0)
    if attributes.get("exclude_outside"):
        inside = np.where((indices >= 0) & (indices < axis.size), weights, 0)
        weights = np.where(inside.any(1, keepdims=True), inside, weights)
    # A tap of weight 0 must not bring in a NaN from an element that has no part in the result.
    heaviest = np.take_along_axis(indices, weights.argmax(1, keepdims=True), 1)
    return np.where(weights == 0, heaviest, indices), weights / weights.sum(1, keepdims=True)
