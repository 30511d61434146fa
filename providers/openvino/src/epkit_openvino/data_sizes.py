"""Sizes that data decides. Within a partition, nothing could check them before they are used."""

from collections.abc import Collection

from epkit_api import Graph, Node, Value
from epkit_api.dims import Symbol, symbols_of


def hiding_sizes(graph: Graph, claimed: Collection[Node]) -> dict[Node, str]:
    """The claimed nodes that must run elsewhere, so that their results' sizes can be checked."""
    from_data = _values_from_data(graph)
    used: set[Symbol] = set()
    refusals = {}
    for node in reversed(graph.nodes):
        if node not in claimed:
            continue
        if node.is_a("Reshape") and node.reads[1] in from_data:
            refusals[node] = "OpenVINO does not check the shape, and this one depends on data"
        elif not used.isdisjoint(_new_symbols(node)):
            refusals[node] = "its result may be empty, which must be known before OpenVINO goes on"
        else:
            used |= _size_symbols(node.reads)
    return refusals


def _values_from_data(graph: Graph) -> set[Value]:
    found = {value for value in graph.inputs if value.contents is None}
    for node in graph.nodes:
        if not node.is_a("Shape", "Size") and not found.isdisjoint(node.reads):
            found.update(value for value in node.writes if value.contents is None)
    return found


def _new_symbols(node: Node) -> frozenset[Symbol]:
    """The sizes that its inputs' shapes do not explain. A Reshape makes nothing empty."""
    parameters = node.reads[1:]
    are_known = all(value.constant or value.contents is not None for value in parameters)
    if node.is_a("Reshape") or (parameters and are_known and not node.is_a("Range")):
        return frozenset()
    given = symbols_of(dim for value in node.reads for dim in value.contents or ())
    return _size_symbols(node.writes) - _size_symbols(node.reads) - given


def _size_symbols(values: Collection[Value]) -> frozenset[Symbol]:
    return symbols_of(dim for value in values for dim in value.shape or ())
