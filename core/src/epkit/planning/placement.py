"""What ran where, in the model's own node names."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from epkit_api import Graph, Node

CORE = "core"
"""Stands for a provider where core itself runs a control-flow node around its bodies."""

Status: TypeAlias = Literal["placed", "folded", "pending"]


@dataclass(frozen=True)
class NodePlacement:
    name: str
    op_type: str
    status: Status
    """Folded nodes cost nothing at run time. Pending ones wait for the first run's shapes."""
    provider: str | None = None
    partition: int | None = None
    refusals: Mapping[str, str] = field(default_factory=dict)
    """Why each provider that was asked earlier did not get the node."""


@dataclass(frozen=True)
class PartitionPlacement:
    provider: str
    nodes: tuple[str, ...]


@dataclass(frozen=True)
class Placement:
    nodes: tuple[NodePlacement, ...]
    partitions: tuple[PartitionPlacement, ...]

    def counts(self) -> dict[str, int]:
        """How many nodes each provider runs."""
        return dict(Counter(node.provider for node in self.nodes if node.provider))

    def share(self, provider: str) -> float:
        """The provider's fraction of the nodes that run. Takes its long or short name."""
        counts = self.counts()
        wanted = (provider.lower(), f"{provider.lower()}executionprovider")
        own = sum(count for name, count in counts.items() if name.lower() in wanted)
        return own / max(1, sum(counts.values()))

    def __getitem__(self, name: str) -> NodePlacement:
        return {node.name: node for node in self.nodes}[name]


@dataclass
class Record:
    """What planning notes down, from which a Placement is made on request."""

    partitions: list[tuple[str, Sequence[Node]]] = field(default_factory=list)
    refusals: dict[str, dict[str, str]] = field(default_factory=dict)
    pending: list[Node] = field(default_factory=list)

    def refuse(self, node: Node, provider: str, reason: str) -> None:
        for source in node.sources:
            self.refusals.setdefault(source, {}).setdefault(provider, reason)

    def include(self, other: "Record") -> None:
        self.partitions += other.partitions
        self.refusals.update(other.refusals)
        self.pending += other.pending

    def placement(self, model_nodes: Mapping[str, str]) -> Placement:
        """`model_nodes` maps the name of each of the model's nodes to its operator."""
        partitions = [
            PartitionPlacement(provider, _sources(nodes, nested=provider != CORE))
            for provider, nodes in self.partitions
        ]
        where = {name: index for index, part in enumerate(partitions) for name in part.nodes}
        pending = set(_sources(self.pending, nested=True))
        rows = []
        for name, op_type in model_nodes.items():
            if name in where:
                provider = partitions[where[name]].provider
                refusals = {k: v for k, v in self.refusals.get(name, {}).items() if k != provider}
                rows.append(NodePlacement(name, op_type, "placed", provider, where[name], refusals))
            else:
                rows.append(
                    NodePlacement(name, op_type, "pending" if name in pending else "folded")
                )
        return Placement(tuple(rows), tuple(partitions))


def _sources(nodes: Iterable[Node], *, nested: bool) -> tuple[str, ...]:
    every = Graph((), (), tuple(nodes)).walk() if nested else nodes
    return tuple(dict.fromkeys(source for node in every for source in node.sources))
