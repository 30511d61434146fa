"""Uses of operators that the HTP library accepts, and then gets wrong or crashes on.

Each was seen on the simulator.
"""

from collections.abc import Callable

import numpy as np

from epkit_api import Graph, Node


def why_different(node: Node, graph: Graph) -> str | None:
    rule = None if node.domain else _RULES.get(node.op_type)
    return rule(node, graph) if rule else None


def _averaging(node: Node, graph: Graph) -> str | None:
    """It is right with no padding, and with half a window on each side."""
    source, result, window = _image(node, 0), _result(node), node.attributes["kernel_shape"]
    rank, mode = len(window), node.attributes["auto_pad"]
    strides = node.attributes.get("strides") or (1,) * rank
    pads = node.attributes.get("pads") or (0,) * (2 * rank)
    for axis, size in enumerate(source):
        overhang = max(0, (result[axis] - 1) * strides[axis] + window[axis] - size)
        before, after = pads[axis], pads[rank + axis]
        if mode.startswith("SAME"):
            before, after = overhang // 2, overhang - overhang // 2
        is_centred = before == after and 2 * before + 1 == window[axis] < size
        if overhang > before + after or ((before or after) and not is_centred):
            return "QNN crashes on, or miscomputes, an average whose window is padded like this"
    return None


def _conv_transpose(node: Node, graph: Graph) -> str | None:
    source, result, window = _image(node, 0), _result(node), _image(node, 1)
    strides, dilations = (
        node.attributes.get(k) or (1,) * len(window) for k in ("strides", "dilations")
    )
    pads = node.attributes.get("pads") or (0,) * len(window)
    for axis, size in enumerate(source):
        reach = (size - 1) * strides[axis] + (window[axis] - 1) * dilations[axis] + 1
        if pads[axis] + result[axis] > reach:
            return "QNN miscomputes the part of the output that no input reaches"
    return None


def _element_indices(node: Node, graph: Graph) -> str | None:
    source = graph.producer(node.input(1))
    if node.reads[1].constant or (source and source.is_a("ArgMax", "ArgMin", "TopK")):
        return None
    return "QNN miscomputes negative indices here, unless they are constant"


def _grid_sample(node: Node, graph: Graph) -> str | None:
    is_nearest = node.attributes["mode"] == "nearest"
    return "QNN rounds to another neighbour at a tie" if is_nearest else None


def _resize(node: Node, graph: Graph) -> str | None:
    attributes, sizes = node.attributes, (node.reads[0].static_shape, node.output.static_shape)
    pairs = list(zip(sizes[0] or (), sizes[1] or (), strict=True))
    mapping = attributes["coordinate_transformation_mode"]
    scales = node.input(1 if node.version < 11 else 2)
    if scales and scales.constant and scales.constant.size:
        axes = attributes.get("axes") or range(len(pairs))
        given = zip(axes, scales.constant.read().tolist(), strict=True)
        if any(abs(pairs[axis][0] * scale - pairs[axis][1]) > 1e-3 for axis, scale in given):
            return "QNN takes the scale from the sizes, and here they differ"
    if attributes["mode"] == "nearest" and node.version >= 11:
        rounding = attributes["nearest_mode"]
        repeats = all(after % before == 0 for before, after in pairs)
        is_centred = mapping.endswith("half_pixel") and rounding.startswith("round")
        if (mapping, rounding) != ("asymmetric", "floor") and not (is_centred and repeats):
            return "QNN picks other neighbours in this mode"
    if attributes["exclude_outside"] or attributes["cubic_coeff_a"] != -0.75:
        return "QNN ignores exclude_outside and cubic_coeff_a"
    if mapping == "pytorch_half_pixel" and any(after == 1 < before for before, after in pairs):
        return "QNN resizes to a length of 1 differently"
    return None


def _cast(node: Node, graph: Graph) -> str | None:
    source, result = np.dtype(node.reads[0].dtype), np.dtype(node.output.dtype)
    narrows = source.kind in "iu" and result.kind in "iub" and not np.can_cast(source, result)
    return "QNN saturates where an integer is narrowed" if narrows and result.itemsize < 4 else None


def _sum(node: Node, graph: Graph) -> str | None:
    return "QNN rounds sums of integers" if np.dtype(node.output.dtype).kind in "iu" else None


def _mod(node: Node, graph: Graph) -> str:
    return "QNN's remainder is wrong for bytes, and for some floats"


def _scatter_nd(node: Node, graph: Graph) -> str | None:
    return None if node.attributes["reduction"] == "none" else "QNN loses updates when it reduces"


def _space_to_depth(node: Node, graph: Graph) -> str | None:
    return None if node.attributes.get("mode", "DCR") == "DCR" else "QNN ignores the mode"


def _attention(node: Node, graph: Graph) -> str | None:
    if any(node.attributes.get(f"{side}_window_size", -1) != -1 for side in ("left", "right")):
        return "QNN ignores attention's window"
    return None


def _not_finite(node: Node, graph: Graph) -> str:
    return "the NPU's floats keep neither infinities nor NaN"


def _image(node: Node, index: int) -> tuple[int, ...]:
    return (node.reads[index].static_shape or ())[2:]


def _result(node: Node) -> tuple[int, ...]:
    return (node.output.static_shape or ())[2:]


_RULES: dict[str, Callable[[Node, Graph], str | None]] = {
    "Attention": _attention,
    "AveragePool": _averaging,
    "Cast": _cast,
    "ConvTranspose": _conv_transpose,
    "GatherElements": _element_indices,
    "GridSample": _grid_sample,
    "IsInf": _not_finite,
    "IsNaN": _not_finite,
    "LpPool": _averaging,
    "Mod": _mod,
    "ReduceSum": _sum,
    "Resize": _resize,
    "ScatterElements": _element_indices,
    "ScatterND": _scatter_nd,
    "SpaceToDepth": _space_to_depth,
}
