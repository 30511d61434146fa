"""MaxPool and AveragePool, channels last."""

from epkit_api import Node
from epkit_api.dims import at_least
from epkit_api.ops.semantics.windows import sliding_windows
from epkit_api.toolkit.views import channels_last
from epkit_cpu.lowering.builder import Builder
from epkit_cpu.lowering.copies import with_adjacent
from epkit_cpu.lowering.placement import placed
from epkit_cpu.lowering.registry import Decline, lowers
from epkit_cpu.lowering.windows import window_axes


@lowers("AveragePool", "MaxPool")
def pool(builder: Builder, node: Node) -> None:
    (value,) = node.reads
    builder.require_floats(value)
    shape = builder.shape(value)
    if len(shape) > 5 or node.has_output(1):
        raise Decline
    windows = sliding_windows(node.attributes, shape[2:], node.attributes["kernel_shape"])
    for window in windows:  # a window that holds only padding is the plain path's
        limits = [
            (window.kernel - 1, window.before),
            (window.kernel - 1, window.after),
            (window.size, 1),
        ]
        is_spaced = window.dilation > 1 and (window.before, window.after) != (0, 0)
        if is_spaced or not all(builder.facts.assume(at_least(a, b)) for a, b in limits):
            raise Decline
    kind = "POOL_MAX" if node.is_a("MaxPool") else "POOL_AVERAGE"
    if node.attributes.get("count_include_pad"):
        kind = "POOL_AVERAGE_WITH_PADDING"
    order = channels_last(len(shape))
    x = with_adjacent(builder, builder.view(value), order)
    output, stride = placed(builder, node.output, order)
    builder.emit(
        "pool",
        input=x,
        output=output,
        images=shape[0],
        image_pitch=x.strides[0],
        channels=shape[1],
        output_stride=stride,
        kind=builder.library.constant(kind),
        window=window_axes(x, windows, 3),
    )
    builder.set(node.output, output)
