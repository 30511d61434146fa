"""Softmax along any axes, in the layout that its input has."""

from epkit_api import Node
from epkit_api.lowering import FLOAT, Decline, lines_along
from epkit_api.ops.semantics.reduction_axes import softmax_axes
from epkit_cpu.lowering.emitter import CpuEmitter
from epkit_cpu.lowering.operators import lowers


@lowers("LogSoftmax", "Softmax")
def softmax(builder: CpuEmitter, node: Node) -> None:
    x = builder.view(node.reads[0])
    if x.dtype != FLOAT or not x.rank:
        raise Decline("its own softmax needs float32, and an axis")
    lines = lines_along(builder, x, softmax_axes(node, x.rank))
    builder.emit("softmax", lines=lines._asdict(), logarithm=int(node.is_a("LogSoftmax")))
    builder.set(node.output, lines.output)
