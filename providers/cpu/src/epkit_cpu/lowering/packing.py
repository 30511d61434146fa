"""The right-hand side of a product, packed: now if it is constant, or else by a step."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from epkit_api import Value
from epkit_api.dims import Shape, static
from epkit_api.toolkit.sharing import shared
from epkit_api.toolkit.views import Axis, View, merged_axes
from epkit_cpu.lowering.builder import FLOAT, Builder
from epkit_cpu.lowering.copies import dense

BATCH_RANK = 3


class Unpacked(NamedTuple):
    source: View
    """[..., depth, columns]"""
    room: View
    """[..., packed floats]"""

    def arguments(self, taps: int = 1) -> dict[str, Any]:
        """PackArgs."""
        source, target = self
        batch = source.shape[:-2]
        strides = [(0,) * len(batch), source.strides[:-2], target.strides[:-1]]
        return {
            "source": source,
            "packed": target,
            "depth": source.shape[-2],
            "columns": source.shape[-1],
            "depth_stride": source.strides[-2],
            "column_stride": source.strides[-1],
            "taps": taps,
            "batch": batch_axes(merged_axes(batch, strides, BATCH_RANK)),
        }


def unpacked(builder: Builder, source: View) -> Unpacked:
    if source.rank > BATCH_RANK + 2:
        source = dense(builder, source)
    return Unpacked(source, builder.new(_packed_shape(builder, source)))


def packed(
    builder: Builder, value: Value, arrange: Callable[[View], View], form: Hashable, taps: int = 1
) -> View:
    """`arrange` shows the value as [..., depth, columns]; `form` is a name for what it does.

    The result is [..., packed floats].
    """
    constant = value.constant
    if constant is None:
        right = unpacked(builder, arrange(builder.view(value)))
        builder.emit("pack", **right.arguments(taps))
        return right.room

    def pack() -> Any:
        source = arrange(View.of(constant.read()))
        array = builder.machine.weights.empty(static(_packed_shape(builder, source)) or (), FLOAT)
        builder.run_now("pack", **Unpacked(source, View.of(array)).arguments(taps))
        return array

    return View.of(shared((constant.key, builder.library.name, form, taps), pack))


def batch_axes(axes: Sequence[Axis]) -> list[dict[str, Any]]:
    """BatchAxis arguments, from the strides of the left, the right and the output."""
    return [{"count": size, "left": a, "right": b, "output": c} for size, (a, b, c) in axes]


def _packed_shape(builder: Builder, source: View) -> Shape:
    *batch, depth, columns = source.shape
    return (*batch, depth * builder.in_vectors(columns))
