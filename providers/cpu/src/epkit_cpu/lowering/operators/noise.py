"""The noise that generative models draw at each run. With a seed, numpy's stream draws it."""

from epkit_api import Node
from epkit_api.lowering import Decline
from epkit_api.ops.semantics.random_stream import STREAM
from epkit_cpu.lowering.emitter import CpuEmitter
from epkit_cpu.lowering.operators import lowers


@lowers("RandomNormal", "RandomNormalLike")
def normal_noise(builder: CpuEmitter, node: Node) -> None:
    builder.float_type(node.output)
    if STREAM in node.attributes:
        raise Decline("a seeded generator runs in numpy")
    output = builder.new(builder.shape(node.output))
    mean, scale = node.attributes["mean"], node.attributes["scale"]
    builder.emit("normal_noise", output=output, count=output.size, mean=mean, scale=scale)
    builder.set(node.output, output)
