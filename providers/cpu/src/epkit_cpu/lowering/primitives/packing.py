"""The right-hand side of a product, packed: now if it is constant, or else by a step."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from epkit_api.dims import Shape, static
from epkit_api.lowering import FLOAT, View, as_constant
from epkit_api.toolkit.sharing import shared
from epkit_api.toolkit.views import Axis, Buffer, merged_axes

if TYPE_CHECKING:
    from epkit_cpu.lowering.emitter import CpuEmitter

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


def unpacked(builder: CpuEmitter, source: View) -> Unpacked:
    return Unpacked(source, builder.new(_packed_shape(builder, source)))


def packed(builder: CpuEmitter, source: View, taps: int = 1) -> View:
    """[..., depth, columns] as [..., packed floats]."""
    weights, stored = as_constant(source), source.buffer.constant
    if weights is None or stored is None:
        right = unpacked(builder, source)
        builder.emit("pack", **right.arguments(taps))
        return right.room

    def pack() -> Any:
        read = replace(source, buffer=Buffer("constant", array=stored.read()))
        array = builder.machine.weights.empty(static(_packed_shape(builder, source)) or (), FLOAT)
        builder.run_now("pack", **Unpacked(read, View.of(array)).arguments(taps))
        return array

    return View.of(shared((weights.key, builder.library.name, taps), pack))


def batch_axes(axes: Sequence[Axis]) -> list[dict[str, Any]]:
    """BatchAxis arguments, from the strides of the left, the right and the output."""
    return [{"count": size, "left": a, "right": b, "output": c} for size, (a, b, c) in axes]


def _packed_shape(builder: CpuEmitter, source: View) -> Shape:
    *batch, depth, columns = source.shape
    return (*batch, depth * builder.in_vectors(columns))
