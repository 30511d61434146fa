"""GridSample, as warping and deformable attention use it: bilinear, in two dimensions."""

from epkit_api import Node
from epkit_api.dims import at_least, product
from epkit_api.lowering import Decline, dense
from epkit_api.toolkit.views import channels_last
from epkit_cpu.lowering.emitter import CpuEmitter
from epkit_cpu.lowering.operators import lowers


@lowers("GridSample")
def grid_sample(builder: CpuEmitter, node: Node) -> None:
    (x, grid), attributes = node.reads, node.attributes
    builder.float_type(x, grid)
    images, channels, *sizes = builder.shape(x)
    is_usual = attributes["mode"].endswith("linear") and attributes["padding_mode"] != "reflection"
    if len(sizes) != 2 or not is_usual or not builder.facts.assume(at_least(product(sizes), 1)):
        raise Decline(
            "it samples only bilinearly, without reflection, in images that are not empty"
        )
    order = channels_last(4)
    output = builder.new(builder.shape(node.output), order=order)
    builder.emit(
        "grid_sample",
        input=dense(builder, builder.view(x), order),
        grid=dense(builder, builder.view(grid)),
        output=output,
        images=images,
        height=sizes[0],
        width=sizes[1],
        channels=channels,
        points=product(output.shape[2:]),
        aligns_corners=int(bool(attributes["align_corners"])),
        repeats_border=int(attributes["padding_mode"] == "border"),
    )
    builder.set(node.output, output)
