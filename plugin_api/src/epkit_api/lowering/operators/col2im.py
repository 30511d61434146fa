"""Col2Im."""

from dataclasses import replace

from epkit_api.graph import Node
from epkit_api.lowering.copies import reshaped, scalar
from epkit_api.lowering.emitter import Emitter
from epkit_api.lowering.operators import lowers
from epkit_api.ops.semantics.windows import sliding_windows


@lowers("Col2Im")
def col2im(builder: Emitter, node: Node) -> None:
    """The blocks go into an image that still has its padding."""
    dtype, (batch, channels, *sizes) = builder.float_type(node.output), builder.shape(node.output)
    kernel = builder.site(node).ints(2)
    windows = sliding_windows(node.attributes, sizes, kernel)
    shape = (batch * channels, *kernel, *(w.output for w in windows))
    columns = reshaped(builder, builder.view(node.reads[0]), shape)
    image = builder.new((batch, channels, *(w.before + w.size + w.after for w in windows)), dtype)
    pitches = list(zip(windows, image.strides[2:], strict=True))
    within = [pitch * window.dilation for window, pitch in pitches]
    between = [pitch * window.stride for window, pitch in pitches]
    places = replace(image, shape=shape, strides=(image.strides[1], *within, *between))
    builder.copy(scalar(builder, 0, dtype), image)
    if all(window.span <= window.stride for window in windows):
        builder.copy(columns, places)
    else:
        builder.overlap_add(columns, places, windows)
    for axis, window in enumerate(windows, 2):
        image = image.sliced(axis, window.before, window.size)
    builder.set(node.output, image)
