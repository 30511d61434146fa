"""Operators that only move elements."""

from epkit_api import Node
from epkit_api.dims import Dim
from epkit_openvino.rewrites.steps import Rule, Steps


def uneven_length(node: Node) -> Dim | None:
    """The length that a Split divides, if only a run can tell whether its parts are equal."""
    if not node.is_a("Split") or not node.attributes.get("num_outputs"):
        return None
    length = (node.reads[0].shape or ())[node.attributes["axis"]]
    count = len(node.outputs)
    return None if isinstance(length, int) or length // count * count == length else length


def _squeeze(node: Node, steps: Steps) -> None:
    """An empty list of axes stands for an omitted one."""
    if (axes := node.input(1)) and axes.shape == (0,):
        steps.finish("Squeeze", node.reads[0])


def _split(node: Node, steps: Steps) -> None:
    """As slices, where OpenVINO would insist on parts of equal length."""
    if uneven_length(node) is None:
        return
    x, count, axes = node.reads[0], len(node.outputs), steps.integers([node.attributes["axis"]])
    length = steps.add("Gather", steps.add("Shape", x), axes)
    rounded_up = steps.add("Add", length, steps.integers([count - 1]))
    part = steps.add("Div", rounded_up, steps.integers([count]))
    edges = [steps.add("Mul", part, steps.integers([index])) for index in range(count + 1)]
    for index, output in enumerate(node.outputs):
        if output:
            steps.write(output, "Slice", x, edges[index], edges[index + 1], axes)


def _tile(node: Node, steps: Steps) -> None:
    """As concatenations, since OpenVINO's own misplaces elements in some layouts."""
    x, repeats = node.reads[:2]
    for axis, count in enumerate(repeats.constant.read().tolist() if repeats.constant else ()):
        if count > 1:
            x = steps.add("Concat", *[x] * count, axis=axis)
    if steps.nodes:
        steps.finish("Identity", x)


RULES: dict[str, Rule] = {"Split": _split, "Squeeze": _squeeze, "Tile": _tile}
