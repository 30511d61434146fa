"""Getting a view into the layout that a kernel needs."""

from collections.abc import Sequence

from epkit_api.dims import Dim, Shape
from epkit_api.toolkit.views import Order, View, merged_axes
from epkit_cpu.lowering.builder import Builder


def copy(builder: Builder, source: View, target: View) -> None:
    """`source` broadcasts to the target's shape."""
    order = builder.order(target)
    source, target = source.broadcast_to(target.shape).transposed(order), target.transposed(order)
    axes = merged_axes(target.shape, [source.strides, target.strides], rank=2)
    # The kernel transposes its two innermost axes, so bring the source's adjacent one there.
    for axis in axes[:-2]:
        if axis.strides[0] == 1 and axes[-1].strides[0] != 1:
            axes.remove(axis)
            axes.insert(len(axes) - 1, axis)
            break
    described = [{"count": size, "source": a, "target": b} for size, (a, b) in axes]
    outer = described[:-2]
    builder.emit(
        "copy",
        source=source,
        target=target,
        element_size=target.dtype.itemsize,
        down=described[-2],
        across=described[-1],
        outer_rank=len(outer),
        outer=outer,
    )


def dense(builder: Builder, view: View, order: Order | None = None) -> View:
    if view.is_dense(order):
        return view
    target = builder.new(view.shape, view.dtype, order)
    copy(builder, view, target)
    return target


def reshaped(builder: Builder, view: View, shape: Shape) -> View:
    result = view.reshaped(shape) or dense(builder, view).reshaped(shape)
    assert result is not None
    return result


def with_adjacent(builder: Builder, view: View, order: Order | None = None) -> View:
    """A view in which the elements along the innermost axis of `order` lie side by side."""
    return view if view.is_adjacent(order[-1] if order else -1) else dense(builder, view, order)


def padded(
    builder: Builder, view: View, amounts: Sequence[tuple[Dim, Dim]], filler: View, order: Order
) -> View:
    """The view with a scalar `filler` before and after each axis. No amount may be negative."""
    shape = tuple(
        before + size + after for size, (before, after) in zip(view.shape, amounts, strict=True)
    )
    inner = result = builder.new(shape, view.dtype, order)
    for axis in order:
        size, (before, after) = view.shape[axis], amounts[axis]
        for start, length in ((0, before), (before + size, after)):
            if length != 0:
                copy(builder, filler, inner.sliced(axis, start, length))
        inner = inner.sliced(axis, before, size)
    copy(builder, view, inner)
    return result
