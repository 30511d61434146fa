"""The rewrites of a stage, in their order."""

from epkit_api import Graph
from epkit_api.dims import Facts
from epkit_cpu.lowering.classical.models import spelled_out
from epkit_cpu.lowering.classical.neighbours import with_distances
from epkit_cpu.lowering.classical.strings import in_codes


def rewritten(graph: Graph, facts: Facts) -> Graph:
    return in_codes(spelled_out(with_distances(graph, facts), facts), facts)
