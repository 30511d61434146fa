"""Graphs and functions between protobuf and `Graph`: plain data, in order, but still by name.

A function is drafted once, however often it is inlined.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import field

from epkit.loading.names import quoted
from epkit_api.graph import Constant, Type
from epkit_api.records import dataclass, record


@record
class Reference:
    """An attribute that takes the value of one of the enclosing function's."""

    name: str


@dataclass(slots=True)
class DraftNode:
    op_type: str
    domain: str
    overload: str
    name: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    attributes: dict[str, object] = field(default_factory=dict)
    """As a Node's, but with a DraftGraph for each Graph, or a Reference."""
    needs: Sequence[str] = ()
    """Its inputs, and the outer names that its graphs read."""
    is_plain: bool = True
    """Whether its attributes hold neither a graph nor a reference."""

    def __str__(self) -> str:
        name = self.name or next(filter(None, self.outputs), "")
        kind = "node" if self.name else "the node that writes"
        return f"{kind} {quoted(name)} ({quoted(self.op_type)[1:-1]})"


@record
class DraftGraph:
    name: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    initializers: Mapping[str, Constant]
    nodes: Sequence[DraftNode]
    types: Mapping[str, Type | None]
    outer_names: Collection[str]
    description: str = ""


@record
class DraftFunction:
    body: DraftGraph
    defaults: Mapping[str, object]
    opsets: Mapping[str, int]


def graphs_in(attribute: object) -> Sequence[DraftGraph]:
    if isinstance(attribute, DraftGraph):
        return (attribute,)
    if isinstance(attribute, tuple) and attribute and isinstance(attribute[0], DraftGraph):
        return attribute
    return ()
