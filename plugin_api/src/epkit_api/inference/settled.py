"""Sparing a provider the inference that core has just done.

Core simplifies a graph, and its provider simplifies the same nodes again, to have facts of its own.
It takes over core's facts instead, and infers only what its other inputs or options change.
"""

import contextlib
from collections.abc import Iterator, Sequence
from contextvars import ContextVar

from epkit_api.dims import Facts
from epkit_api.graph import Graph, Node, Value

_latest: ContextVar[tuple[Graph, Facts] | None] = ContextVar("settled", default=None)


@contextlib.contextmanager
def settling(graph: Graph, facts: Facts) -> Iterator[None]:
    """Within the block, the graph counts as simplified to the end, under these facts."""
    token = _latest.set((graph, facts))
    try:
        yield
    finally:
        _latest.reset(token)


class Settled:
    """The nodes of one graph that would come out of another pass as they are."""

    def __init__(self, nodes: frozenset[Node] = frozenset()) -> None:
        self._nodes, self._changed = nodes, set[Value]()

    @classmethod
    def of(cls, graph: Graph, inputs: Sequence[Value], facts: Facts) -> "Settled":
        """If there are any, `facts` gains what their types rest on."""
        whole, earlier = _latest.get() or (graph, None)
        # A small part would gain more checks than it saves work.
        if earlier is None or 2 * len(graph.nodes) < len(whole.nodes):
            return cls()
        # Nothing was required of a size that was not known.
        known = facts.symbols & earlier.symbols
        if not all(value.symbols <= known for value in graph.inputs):
            return cls()
        nodes = frozenset(whole.nodes).intersection(graph.nodes)
        if not nodes or not facts.inherit(earlier):
            return cls()
        settled = cls(nodes)
        settled.note(graph.inputs, inputs)
        return settled

    def __contains__(self, node: Node) -> bool:
        """A node that reads only constants may fold now, as a DequantizeLinear does."""
        if node not in self._nodes or not self._changed.isdisjoint(reads := node.reads):
            return False
        return any(value.constant is None for value in reads)

    def note(self, old: Sequence[Value], new: Sequence[Value]) -> None:
        """Call it for the values that get others in their place."""
        for a, b in zip(old, new, strict=True) if self._nodes else ():
            if _known_of(a) != _known_of(b):
                self._changed.add(a)


def _known_of(value: Value) -> tuple[object, ...]:
    """To numpy, no dtype equals float64."""
    return value.type, value.dtype is None, value.contents, value.constant
