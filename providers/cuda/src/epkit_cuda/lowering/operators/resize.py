"""Resize and Upsample, nearest or linear, one axis at a time."""

from typing import NamedTuple

from epkit_api import Node
from epkit_api.dims import Dim, maximum, product
from epkit_api.ops.semantics.resizing import (
    OLD_NEAREST_MODE,
    named_axes,
    resized_axes,
    scales_position,
)
from epkit_api.toolkit.views import View
from epkit_cuda.lowering.builder import Builder
from epkit_cuda.lowering.copies import dense
from epkit_cuda.lowering.grids import is_positive, thread_for_each
from epkit_cuda.lowering.registry import Decline, lowers
from epkit_cuda.lowering.source import Argument, instance


class _Line(NamedTuple):
    """Output i lies at (i * slope + offset) / divisor in the input."""

    slope: Dim
    offset: Dim
    divisor: Dim


@lowers("Resize", "Upsample")
def resize(builder: Builder, node: Node) -> None:
    attributes, x, shape = node.attributes, builder.view(node.reads[0]), builder.shape(node.output)
    if (
        attributes["mode"] not in ("nearest", "linear")
        or attributes.get("antialias")
        or attributes["coordinate_transformation_mode"] == "tf_crop_and_resize"
        or attributes.get("keep_aspect_ratio_policy", "stretch") != "stretch"
    ):
        raise Decline("it resizes only by nearest or linear, with no antialias, crop or fitting")
    if is_linear := attributes["mode"] == "linear":
        builder.float_type(node.output)
    for axis, (new, old) in _ratios(builder, node, x).items():
        if new != old:
            line = _line(
                attributes["coordinate_transformation_mode"], x.shape[axis], shape[axis], new, old
            )
            if not is_linear:
                line = _rounded(line, attributes["nearest_mode"], is_positive(old - new))
            x = _resized(builder, x, axis, shape[axis], line, is_linear=is_linear)
    builder.set(node.output, x)


def _ratios(builder: Builder, node: Node, x: View) -> dict[int, tuple[Dim, Dim]]:
    """Each axis's scale, as a fraction."""
    given, axes = node.input(scales_position(node)), named_axes(node.attributes, x.rank)
    if given is None or product(builder.shape(given)) == 0:
        return {axis: (builder.shape(node.output)[axis], x.shape[axis]) for axis in axes}
    scales = builder.site(node).constant(scales_position(node)).ravel().tolist()
    units = resized_axes(node.attributes, [1] * x.rank, scales=scales)
    return {axis: units[axis].scale.as_integer_ratio() for axis in axes}


def _line(mode: str, size: Dim, length: Dim, new: Dim, old: Dim) -> _Line:
    if mode == "asymmetric":
        return _Line(old, 0, new)
    if mode == "align_corners":
        return _Line(size - 1, 0, maximum(length - 1, 1))
    offsets = {
        "tf_half_pixel_for_nn": old * is_positive(maximum(new - old, old - new)),
        "half_pixel_symmetric": (size - 1) * new - (length - 1) * old,
        "pytorch_half_pixel": (old - new) * is_positive(length - 1),
    }
    return _Line(2 * old, offsets.get(mode, old - new), 2 * new)


def _rounded(line: _Line, mode: str, shrinks: Dim) -> _Line:
    """The line whose floor is the nearest element."""
    slope, offset, divisor = (2 * part for part in line)
    shifts = {
        "floor": 0,
        "ceil": divisor - 1,
        "round_prefer_ceil": line.divisor,
        "round_prefer_floor": line.divisor - 1,
        OLD_NEAREST_MODE: (divisor - 1) * shrinks,
    }
    return _Line(slope, offset + shifts[mode], divisor)


def _resized(
    builder: Builder, x: View, axis: int, length: Dim, line: _Line, *, is_linear: bool
) -> View:
    order = builder.order(x)
    output = builder.new((*x.shape[:axis], length, *x.shape[axis + 1 :]), x.dtype, order)
    sizes = output.size, x.shape[axis], length, output.strides[axis]
    fields: Argument = [dense(builder, x, order), output, *sizes, *line]
    function = instance("resize_axis", x.dtype, is_linear)
    builder.launch("images", function, thread_for_each(output.size), fields)
    return output
