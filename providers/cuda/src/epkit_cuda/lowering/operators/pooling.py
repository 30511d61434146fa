"""MaxPool and AveragePool."""

from epkit_api import Node
from epkit_api.ops.semantics.windows import Window, pooling_windows
from epkit_api.toolkit.views import channels_last
from epkit_cuda.lowering.builder import Builder
from epkit_cuda.lowering.copies import dense
from epkit_cuda.lowering.grids import thread_for_each
from epkit_cuda.lowering.registry import Decline, lowers
from epkit_cuda.lowering.source import Argument, instance
from epkit_cuda.lowering.windows import NO_AXIS


@lowers("AveragePool", "MaxPool")
def pool(builder: Builder, node: Node) -> None:
    dtype, x = builder.float_type(*node.reads), builder.view(node.reads[0])
    if x.rank > 5 or node.has_output(1):
        raise Decline("it pools over at most three axes, and gives no indices")
    windows = pooling_windows(node.attributes, x.shape[2:], builder.facts)
    if any(map(_may_hold_only_padding, windows)):
        raise Decline("it takes no window that may hold only padding")
    is_last = not x.is_dense() and x.is_dense(channels_last(x.rank))
    order = channels_last(x.rank) if is_last else None
    output = builder.new(builder.shape(node.output), dtype, order)
    axes = [NO_AXIS] * (3 - len(windows)) + windows
    fields: Argument = [
        dense(builder, x, order),
        output,
        output.size,
        x.shape[1] if is_last else 1,
        *axes,
    ]
    with_padding = bool(node.attributes.get("count_include_pad"))
    function = instance("pool", dtype, node.op_type == "AveragePool", with_padding)
    builder.launch("images", function, thread_for_each(output.size), fields)
    builder.set(node.output, output)


def _may_hold_only_padding(window: Window) -> bool:
    pads = window.before, window.after
    if window.dilation > 1:
        return pads != (0, 0)
    # Padding that depends on the size comes from auto_pad, which stays short of the kernel.
    return any(isinstance(pad, int) and pad >= window.kernel for pad in pads)
