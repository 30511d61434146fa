"""Copies between any two layouts."""

from __future__ import annotations

from typing import TYPE_CHECKING

from epkit_api.lowering import View
from epkit_api.toolkit.views import Axis, merged_axes

if TYPE_CHECKING:
    from epkit_cpu.lowering.emitter import CpuEmitter


def emit(builder: CpuEmitter, source: View, target: View) -> None:
    order = builder.order(target)
    source, target = source.broadcast_to(target.shape).transposed(order), target.transposed(order)
    axes = merged_axes(target.shape, [source.strides, target.strides], rank=2)
    # The kernel transposes its two innermost axes, so bring the source's adjacent one there.
    for axis in axes[:-2]:
        if axis.strides[0] == 1 and axes[-1].strides[0] != 1:
            axes.remove(axis)
            axes.insert(len(axes) - 1, axis)
            break
    _emit(builder, "copy", source, target, axes)


def overlap_add(builder: CpuEmitter, source: View, target: View) -> None:
    strides = zip(source.strides, target.strides, strict=True)
    _emit(builder, "overlap_add", source, target, list(map(Axis, target.shape, strides)))


def _emit(builder: CpuEmitter, kernel: str, source: View, target: View, axes: list[Axis]) -> None:
    *outer, down, across = ({"count": size, "source": a, "target": b} for size, (a, b) in axes)
    builder.emit(
        kernel,
        source=source,
        target=target,
        element_size=target.dtype.itemsize,
        down=down,
        across=across,
        outer_rank=len(outer),
        outer=outer,
    )
