"""AffineGrid on axes of two places or more, since OpenVINO divides by their length less one."""

import numpy as np

from epkit_api import Node
from epkit_api.dims import bounds
from epkit_api.graph import dtype_to_onnx
from epkit_openvino.rewrites.steps import Rule, Steps


def _affine_grid(node: Node, steps: Steps) -> None:
    spatial = (node.output.shape or ())[1:-1]
    if not node.attributes["align_corners"] or all(bounds(dim)[0] > 1 for dim in spatial):
        return
    (theta, size), rank = node.reads, len(spatial)
    # The one place of a short axis is the middle one of three.
    is_short = steps.add("Equal", size, steps.integers([-1, -1, *[1] * rank]))
    offsets = steps.add("Cast", is_short, to=dtype_to_onnx(np.dtype(np.int64)))
    ends = steps.add("Add", size, offsets)
    grid = steps.add("AffineGrid", theta, steps.add("Add", ends, offsets), align_corners=1)
    places = steps.integers(range(2, rank + 2))
    edges = [steps.add("Gather", edge, places) for edge in (offsets, ends)]
    steps.finish("Slice", grid, *edges, steps.integers(range(1, rank + 1)))


RULES: dict[str, Rule] = {"AffineGrid": _affine_grid}
