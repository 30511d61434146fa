"""Normalization by instance and by group, in whichever layout the input has."""

from epkit_api import Node
from epkit_api.dims import Dim, ceil_divide, maximum, product
from epkit_api.lowering import Activation, Epilogue, Product, activated, dense, reshaped
from epkit_api.ops import MICROSOFT
from epkit_api.toolkit.raising import DOMAIN
from epkit_api.toolkit.views import View, channels_last
from epkit_cpu.lowering.emitter import CpuEmitter
from epkit_cpu.lowering.operators import lowers

# A chunk is read twice, so it should stay in the nearest cache.
_PLANE_CHUNK, _PIXEL_CHUNK = 4096, 32


@lowers("GroupNormalization", "InstanceNormalization")
@lowers("GroupNormalize", domain=DOMAIN)
def group_norm(builder: CpuEmitter, node: Node) -> None:
    builder.float_type(*node.reads)
    x = builder.view(node.reads[0])
    groups = node.attributes.get("num_groups", x.shape[1])
    builder.set(node.output, _normalized(builder, node, x, groups))


@lowers("GroupNorm", domain=MICROSOFT)
def microsoft_group_norm(builder: CpuEmitter, node: Node) -> None:
    builder.float_type(*node.reads)
    x, attributes = builder.view(node.reads[0]), node.attributes
    if attributes["channels_last"]:
        x = x.transposed((0, x.rank - 1, *range(1, x.rank - 1)))
    normal = _normalized(builder, node, x, attributes["groups"])
    swish = Activation("Swish", (1.0,))
    result = builder.emitted(
        activated(builder, normal, swish) if attributes["activation"] else normal
    )
    if attributes["channels_last"]:
        result = result.transposed(channels_last(x.rank))
    builder.set(node.output, result)


def _per_channel(builder: CpuEmitter, numbers: View, channels: Dim) -> View:
    """From one number for each channel, or for each group."""
    count = numbers.size
    repeated = reshaped(builder, numbers, (count, 1))
    return dense(builder, repeated.broadcast_to((count, channels // maximum(count, 1))))


def _normalized(builder: CpuEmitter, node: Node, x: View, groups: Dim) -> View | Product:
    """With channels last, what follows may join in as a product's epilogue would."""
    (images, channels), pixels = x.shape[:2], product(x.shape[2:])
    is_last = x.rank > 2 and builder.order(x)[-1] == 1
    order = channels_last(x.rank) if is_last else tuple(range(x.rank))
    x, chunk = dense(builder, x, order), _PIXEL_CHUNK if is_last else _PLANE_CHUNK
    scale, bias = (_per_channel(builder, builder.view(value), channels) for value in node.reads[1:])

    def launch(output: View, epilogue: Epilogue | None) -> None:
        builder.emit(
            "group_norm",
            input=x,
            output=output,
            scale=scale,
            bias=bias,
            moments=builder.new((images, ceil_divide(pixels, chunk), 2, channels)),
            images=images,
            groups=groups,
            channels=channels,
            pixels=pixels,
            chunk=chunk,
            channels_last=int(is_last),
            epsilon=node.attributes["epsilon"],
            epilogue=epilogue and builder.epilogue(epilogue),
        )

    if is_last:
        return Product((node,), x.shape, order, launch)
    output = builder.new(x.shape)
    launch(output, None)
    return output
