"""A plan that can be stored without the nodes behind it."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from epkit.execution.placed import in_place_values, placed
from epkit.execution.plan import Invocation, Plan
from epkit.providers.selection import ActiveProvider
from epkit_api import HOST, Graph, Node, Program, Value
from epkit_api.dims import Sizes
from epkit_api.storing import storable

_Call = tuple[ActiveProvider, Graph, Program, Collection[tuple[Value, Value]]]


@storable
class StorablePlan(Plan):
    """Called with sizes, it binds the plan."""

    def __init__(self, graph: Graph, calls: Sequence[Invocation]) -> None:
        super().__init__(graph, calls)
        self.calls = calls

    def __call__(self, sizes: Sizes) -> Program:
        return self.bind(sizes)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (replace(self._graph, nodes=()), list(map(_outline, self.calls)))


def _outline(call: Invocation) -> _Call:
    owner, part = call.owner, call.graph
    assert owner is not None and call.direct is not None
    whole = Node("Partition", part.inputs, part.outputs, name=part.name)
    in_place = list(in_place_values(owner, part, call.direct))
    return owner, replace(part, nodes=(whole,)), call.direct, in_place


@storable
def _restored(graph: Graph, outlines: Sequence[_Call]) -> StorablePlan:
    calls = [
        Invocation(owner, part, placed(owner, part, [HOST] * len(part.inputs), run, pairs), run)
        for owner, part, run, pairs in outlines
    ]
    return StorablePlan(replace(graph, nodes=tuple(call.graph.nodes[0] for call in calls)), calls)
