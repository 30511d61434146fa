"""What object detectors do with their boxes: NonMaxSuppression and RoiAlign."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from epkit_api import Array, Node, RunContext, RunError
from epkit_api.dims import at_least, minimum, product
from epkit_api.lowering import Decline, dense
from epkit_api.toolkit.patterns import scalar_of
from epkit_api.toolkit.support import storable
from epkit_api.toolkit.views import channels_last
from epkit_cpu.lowering.emitter import CpuEmitter
from epkit_cpu.lowering.operators import lowers

_INDEX = np.dtype(np.int64)


@lowers("NonMaxSuppression")
def suppress(builder: CpuEmitter, node: Node) -> None:
    """A kernel chooses the boxes. Python lists them, since their number is the result's size."""
    images, classes, boxes = builder.shape(node.reads[1])
    if node.input(2) is None or not builder.facts.assume(at_least(2**32 - 1, boxes)):
        raise Decline("it needs a limit of boxes, and fewer than 2^32 of them")
    corners, scores, most, tolerated, least_score = (
        dense(builder, builder.view(value)) if value else None
        for value in map(node.input, range(5))
    )
    chosen = builder.new((images, classes, boxes), _INDEX)
    counts = builder.new((images, classes), _INDEX)
    limit = scalar_of(node.input(2))
    kept = boxes if limit is None else minimum(boxes, int(min(max(limit, 0), 2**32)))
    builder.emit(
        "suppress",
        worst_case=16 * images * classes * boxes * kept,
        corners=corners,
        scores=scores,
        most=most,
        tolerated=tolerated,
        least_score=least_score,
        chosen=chosen,
        counts=counts,
        scratch=builder.scratch(7 * boxes),
        images=images,
        classes=classes,
        boxes=boxes,
        is_centred=node.attributes["center_point_box"],
    )
    builder.emit_plain(node, functools.partial(_listed, node), [chosen, counts, tolerated])


@storable
def _listed(node: Node, inputs: Sequence[Any], context: RunContext) -> list[Array]:
    chosen, counts, tolerated = inputs
    if tolerated is not None and not 0 <= (overlap := tolerated.item()) <= 1:
        raise RunError(f"{node}: iou_threshold must be between 0 and 1, but is {overlap}")
    image, label, rank = np.nonzero(np.arange(counts.max(initial=0)) < counts[..., None])
    return [np.stack([image, label, chosen[image, label, rank]], axis=1)]


@lowers("RoiAlign")
def align_regions(builder: CpuEmitter, node: Node) -> None:
    (x, corners, owners), attributes = node.reads, node.attributes
    builder.float_type(x)
    images, channels, *sizes = builder.shape(x)
    if attributes["mode"] != "avg" or not builder.facts.assume(at_least(product(sizes), 1)):
        raise Decline("its RoiAlign only averages, in images that are not empty")
    order = channels_last(4)
    output = builder.new(builder.shape(node.output), order=order)
    builder.emit(
        "align_regions",
        input=dense(builder, builder.view(x), order),
        corners=dense(builder, builder.view(corners)),
        owners=dense(builder, builder.view(owners)),
        output=output,
        images=images,
        channels=channels,
        regions=output.shape[0],
        sizes=sizes,
        bins=list(output.shape[2:]),
        samples=attributes["sampling_ratio"],
        is_shifted=int(attributes["coordinate_transformation_mode"] == "half_pixel"),
        scale=attributes["spatial_scale"],
    )
    builder.set(node.output, output)
