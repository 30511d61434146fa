"""Recognizing the Scan by which exporters measure each row's distance to fixed points."""

from epkit_api import Graph, Node, Value
from epkit_api.dims import Facts
from epkit_api.lowering import FLOAT
from epkit_api.toolkit.staging import is_sized
from epkit_cpu.lowering.stand_ins import own_node, stand_in

_MEASURES = {
    ("ReduceSumSquare",): "SQUARES",
    ("ReduceL1",): "MAGNITUDES",
    ("Abs", "ReduceSum"): "MAGNITUDES",
}


def with_distances(graph: Graph, facts: Facts) -> Graph:
    replacements = {}
    for node in graph.nodes:
        if node.is_a("Scan") and _walks_points(node, facts) and (measure := _measure_of(node)):
            (rows, points), (state, distances) = node.reads, node.writes
            replacements[node] = [
                stand_in(node, "Identity", [rows], state),
                own_node(node, "Distances", [rows, points], distances, measure=measure),
            ]
    return graph.rewritten(replacements)


def _walks_points(node: Node, facts: Facts) -> bool:
    """Whether its state is a matrix, and it scans the rows of a constant one, forwards."""
    settings = dict(node.attributes)
    del settings["body"]
    if settings.pop("num_scan_inputs") != 1 or any(map(any, settings.values())):
        return False
    if node.version < 9 or not len(node.inputs) == len(node.reads) == len(node.writes) == 2:
        return False
    rows, points = node.reads
    return (
        all(is_sized(v, facts) and _is_matrix(v) for v in node.reads + node.writes)
        and points.constant is not None
        and (rows.shape or ())[1] == points.constant.shape[1]
    )


def _is_matrix(value: Value) -> bool:
    return value.dtype == FLOAT and len(value.shape or ()) == 2


def _measure_of(scan: Node) -> str | None:
    """If the body keeps its state, and sums a function of its differences from the point."""
    body: Graph = scan.attributes["body"]
    measure = _MEASURES.get(tuple(node.op_type for node in body.nodes[1:]))
    if measure is None or any(node.domain for node in body.nodes):
        return None
    difference, total = body.nodes[0], body.nodes[-1]
    axes = total.input(1)
    is_match = (
        difference.is_a("Sub")
        and set(difference.reads) == set(body.inputs)
        and all(b.input(0) is a.output for a, b in zip(body.nodes, body.nodes[1:], strict=False))
        and axes is not None
        and axes.contents in ((1,), (-1,))
        and body.outputs == (body.inputs[0], total.output)
    )
    return measure if is_match else None
