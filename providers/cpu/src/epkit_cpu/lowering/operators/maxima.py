"""MaxPool with its indices."""

import math

from epkit_api import Node
from epkit_api.dims import at_least, product
from epkit_api.lowering import INT64, Decline, with_adjacent
from epkit_api.ops.semantics.windows import pooling_windows
from epkit_api.toolkit.views import channels_last
from epkit_cpu.lowering.emitter import CpuEmitter
from epkit_cpu.lowering.operators import lowers
from epkit_cpu.lowering.primitives.pooling import MOST_TAPS, pool_arguments


@lowers("MaxPool")
def locate_maxima(builder: CpuEmitter, node: Node) -> None:
    if not node.has_output(1):
        raise Decline("no indices are asked for")
    builder.float_type(*node.reads)
    x = builder.view(node.reads[0])
    channels, sizes, order = x.shape[1], x.shape[2:], channels_last(x.rank)
    # The search takes a window whole, and the plain path an axis at a time.
    most_taps = MOST_TAPS * (4 if builder.facts.estimate(channels) >= 16 else 1)
    if (
        node.attributes["storage_order"]
        or math.prod(node.attributes["kernel_shape"]) > most_taps
        or not builder.assumes(at_least(2**31 - 1, product(sizes)))
    ):
        raise Decline("it finds indices only in small windows, and counts them by rows")
    x, windows = (
        with_adjacent(builder, x, order),
        pooling_windows(node.attributes, sizes, builder.facts),
    )
    maxima = builder.pool(x, windows, "max", node.output)
    indices = builder.new(maxima.shape, INT64, order)
    builder.emit("locate_maxima", **pool_arguments(x, windows, indices, channels))
    builder.set_all(node, maxima, indices)
