"""How often a loop runs."""

from epkit_api.dims import Dim, maximum, symbol
from epkit_api.graph import Graph, Node


def trip_count(loop: Node, body: Graph) -> Dim:
    """Its limit, if no condition can end it earlier, or else a size that only a run can tell."""
    limit, condition = loop.input(0), loop.input(1)
    starts = condition is None or condition.contents == (1,)
    goes_on = any(v in body.inputs[1:2] or v.contents == (1,) for v in body.outputs[:1])
    if starts and goes_on and limit is not None and limit.contents:
        return maximum(limit.contents[0], 0)
    return symbol()
