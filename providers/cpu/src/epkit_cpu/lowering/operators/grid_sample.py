"""The operators that sample images between their pixels: GridSample and DeformConv."""

from dataclasses import replace
from typing import Any

from epkit_api import Node
from epkit_api.dims import at_least, product, static
from epkit_api.lowering import (
    FLOAT,
    Decline,
    View,
    computed,
    counted,
    dense,
    multiplied,
    plus,
    reshaped,
    turned,
)
from epkit_api.ops.semantics.windows import Window, sliding_windows
from epkit_api.toolkit.views import channels_last
from epkit_cpu.lowering.emitter import CpuEmitter
from epkit_cpu.lowering.operators import lowers

_TAPS = {"nearest": 1, "linear": 2, "cubic": 4}


@lowers("GridSample")
def grid_sample(builder: CpuEmitter, node: Node) -> None:
    builder.float_type(*node.reads)
    (x, grid), attributes = map(builder.view, node.reads), node.attributes
    output = builder.new(builder.shape(node.output), order=channels_last(x.rank))
    _sample(
        builder,
        x,
        grid,
        output,
        taps=_TAPS[attributes["mode"].removeprefix("bi")],
        aligns_corners=int(bool(attributes["align_corners"])),
        outside=builder.library.constant(f"OUTSIDE_{attributes['padding_mode'].upper()}"),
    )
    builder.set(node.output, output)


@lowers("DeformConv")
def deformable_conv(builder: CpuEmitter, node: Node) -> None:
    """Each tap is sampled where its offset says, which leaves a matrix product."""
    builder.float_type(*node.reads)
    x, filters, offsets, bias, mask = map(builder.optional_view, map(node.input, range(5)))
    assert x and filters and offsets
    layout, parts = static(filters.shape), node.attributes["offset_group"]
    if layout is None or 0 in layout or node.attributes["group"] != 1:
        raise Decline("its filters must have a fixed shape, in one group, and not be empty")
    windows = sliding_windows(node.attributes, x.shape[2:], layout[2:])
    images, outputs, rank = x.shape[0], [w.output for w in windows], len(windows)
    pixels, taps, channels = product(outputs), product(layout[2:]), layout[1] // parts
    shape = (images * parts, *layout[2:], rank, *outputs)
    grid = _moved_taps(builder, reshaped(builder, offsets, shape), windows)
    samples = builder.new((images, parts, pixels, taps, channels))
    x = reshaped(builder, x, (images * parts, channels, *x.shape[2:]))
    _sample(builder, x, grid, samples, taps=2, counts_pixels=1)
    if mask:
        mask = reshaped(builder, mask, (images, parts, taps, pixels, 1)).transposed((0, 1, 3, 2, 4))
        samples = computed(builder, samples.shape, builder.apply("Mul", samples, mask))
    depth = parts * taps * channels
    rows = reshaped(builder, samples.transposed((0, 2, 1, 3, 4)), (images * pixels, depth))
    weights = reshaped(builder, filters, (layout[0], parts, channels, taps)).transposed(
        (0, 1, 3, 2)
    )
    weights = turned(reshaped(builder, weights, (layout[0], depth)))
    result = multiplied(builder, rows, weights, (images * pixels, layout[0]))
    y = builder.emitted(plus(builder, result, bias) if bias else result)
    y = reshaped(builder, y, (images, *outputs, layout[0])).transposed(
        (0, rank + 1, *range(1, rank + 1))
    )
    builder.set(node.output, replace(y, shape=builder.shape(node.output)))


def _moved_taps(builder: CpuEmitter, offsets: View, windows: list[Window]) -> View:
    """From [images, *kernel, axes, *outputs], a grid of [images, *outputs, *kernel, axes]."""
    f, rank = builder.apply, len(windows)
    grid = builder.new(offsets.shape)
    for axis, w in enumerate(windows):
        starts = counted(builder, w.output, -w.before, w.stride, inner=rank - 1 - axis)
        within = counted(builder, w.kernel, 0, w.dilation, inner=2 * rank - axis)
        own = offsets.sliced(rank + 1, axis, 1)
        moved = f("Add", own, f("Cast", f("Add", starts, within), dtype=FLOAT))
        builder.copy(computed(builder, own.shape, moved), grid.sliced(rank + 1, rank - 1 - axis, 1))
    return grid.transposed((0, *range(rank + 2, 2 * rank + 2), *range(1, rank + 2)))


def _sample(builder: CpuEmitter, x: View, grid: View, output: View, **manner: Any) -> None:
    images, channels, *sizes = x.shape
    limits = [at_least(2**22 - 1, size) for size in sizes]
    limits += [at_least(product(sizes), 1), at_least(2**31 - 1, product(sizes))]
    if not 0 < len(sizes) <= 3 or not builder.assumes(*limits):
        raise Decline("it samples only along one to three axes, which are neither empty nor vast")
    builder.emit(
        "grid_sample",
        input=dense(builder, x, channels_last(x.rank)),
        grid=dense(builder, grid),
        output=output,
        images=images,
        channels=channels,
        points=product(grid.shape[1:-1]),
        rank=len(sizes),
        sizes=sizes,
        **manner,
    )
