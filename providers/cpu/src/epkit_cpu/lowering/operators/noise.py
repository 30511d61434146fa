"""The noise that generative models draw at each run. With a seed, numpy's stream draws it."""

from epkit_api import Node
from epkit_api.ops.semantics.random_stream import STREAM
from epkit_cpu.lowering.builder import Builder
from epkit_cpu.lowering.registry import Decline, lowers


@lowers("RandomNormal", "RandomNormalLike")
def normal_noise(builder: Builder, node: Node) -> None:
    builder.require_floats(node.output)
    if STREAM in node.attributes:
        raise Decline
    output = builder.new(builder.shape(node.output))
    mean, scale = node.attributes["mean"], node.attributes["scale"]
    builder.emit("normal_noise", output=output, count=output.size, mean=mean, scale=scale)
    builder.set(node.output, output)
