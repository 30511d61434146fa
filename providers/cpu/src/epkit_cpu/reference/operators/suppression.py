"""The choice among overlapping boxes."""

import numpy as np

from epkit_api.graph import Array, Node
from epkit_cpu.reference.registry import implements


@implements("NonMaxSuppression")
def non_max_suppression(
    node: Node,
    boxes: Array,
    scores: Array,
    most: Array | None = None,
    iou_threshold: Array | None = None,
    score_threshold: Array | None = None,
) -> Array:
    tolerated = 0.0 if iou_threshold is None else iou_threshold.item()
    if not 0 <= tolerated <= 1:
        raise ValueError(f"iou_threshold must be between 0 and 1, but is {tolerated}")
    # A score equal to the threshold is dropped: models pad with zeros, and set it to 0.
    passing = (
        np.ones(scores.shape, bool) if score_threshold is None else scores > score_threshold.item()
    )
    image, label, box = np.nonzero(passing)
    group = image * scores.shape[1] + label
    order = np.lexsort((-scores[passing], group))
    edges = _edges(boxes[image[order], box[order]], bool(node.attributes["center_point_box"]))
    kept = order[_survivors(edges, group[order], tolerated, 0 if most is None else most.item())]
    return np.stack([image[kept], label[kept], box[kept]], axis=1, dtype=np.int64)


def _edges(boxes: Array, centered: bool) -> Array:
    """Five rows: the lower edges along both axes, the upper edges, and the area."""
    first, second = boxes.T[:2], boxes.T[2:]
    if centered:
        first, second = first - second / 2, first + second / 2
    low, high = np.minimum(first, second), np.maximum(first, second)
    return np.vstack([low, high, (high - low).prod(0)])


def _survivors(edges: Array, group: Array, tolerated: float, most: int) -> Array:
    """A mask of the chosen boxes, which come sorted by group and then from best to worst.

    Each round chooses the best that is left in every group, and drops what overlaps with it.
    """
    chosen, left = np.zeros(len(group), bool), np.arange(len(group))
    for _ in range(most):
        if not len(left):
            break
        leaders = np.flatnonzero(np.diff(group[left], prepend=-1))
        chosen[left[leaders]] = True
        best = edges[:, leaders].repeat(np.diff(leaders, append=len(left)), axis=1)
        sides = np.maximum(np.minimum(edges[2:4], best[2:4]) - np.maximum(edges[:2], best[:2]), 0)
        shared = sides[0] * sides[1]
        stays = ~(shared / (edges[4] + best[4] - shared) > tolerated)
        stays[leaders] = False
        left, edges = left[stays], edges.compress(stays, axis=1)
    return chosen
