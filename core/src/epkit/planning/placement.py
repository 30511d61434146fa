"""What ran where, in the model's own node names."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from epkit_api import Graph, MemoryInfo, Node, Value
from epkit_api.contract.memory import HOST, stays_on_host

CORE = "core"
"""Stands for a provider where core itself runs a control-flow node around its bodies."""

Status: TypeAlias = Literal["placed", "folded", "pending"]


@dataclass(frozen=True)
class NodePlacement:
    name: str
    domain: str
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
    note: str = ""
    """Whether it came precompiled, and what its provider says of it."""


@dataclass(frozen=True)
class Crossing:
    """A value that passes between partitions. None stands for the caller."""

    value: str
    type: str
    source: int | None
    target: int | None
    is_copied: bool
    """Whether the two sides have different memories."""


@dataclass(frozen=True)
class Placement:
    nodes: tuple[NodePlacement, ...]
    partitions: tuple[PartitionPlacement, ...]
    crossings: tuple[Crossing, ...]

    def counts(self) -> dict[str, int]:
        """How many nodes each provider runs."""
        return dict(Counter(node.provider for node in self.nodes if node.provider))

    def share(self, provider: str) -> float:
        """The provider's fraction of the nodes that run. Takes its long or short name."""
        counts = self.counts()
        wanted = (provider.lower(), f"{provider.lower()}executionprovider")
        own = sum(count for name, count in counts.items() if name.lower() in wanted)
        return own / max(1, sum(counts.values()))

    def assignments(self) -> list["AssignedSubgraph"]:
        nodes = {
            node.name: AssignedNode(node.name, node.domain, node.op_type) for node in self.nodes
        }
        return [
            AssignedSubgraph(part.provider, tuple(nodes[name] for name in part.nodes))
            for part in self.partitions
        ]

    def __getitem__(self, name: str) -> NodePlacement:
        return {node.name: node for node in self.nodes}[name]


class Placed(NamedTuple):
    provider: str
    memory: MemoryInfo
    graph: Graph
    note: str
    reads: Mapping[Value, MemoryInfo]
    """Where it takes its inputs. Any that is missing, on the host."""


@dataclass
class Record:
    """What planning notes down, from which a Placement is made on request."""

    graph: Graph | None = None
    partitions: list[Placed] = field(default_factory=list)
    refusals: dict[str, dict[str, str]] = field(default_factory=dict)
    pending: list[Node] = field(default_factory=list)

    def refuse(self, node: Node, provider: str, reason: str) -> None:
        for source in node.sources:
            self.refusals.setdefault(source, {}).setdefault(provider, reason)

    def include(self, other: "Record") -> None:
        self.graph = self.graph or other.graph
        self.partitions += other.partitions
        self.refusals.update(other.refusals)
        self.pending += other.pending

    def placement(self, model_nodes: Mapping[str, tuple[str, str]]) -> Placement:
        """`model_nodes` maps the name of each of the model's nodes to its domain and operator."""
        partitions = [
            PartitionPlacement(provider, _sources(graph.nodes, nested=provider != CORE), note)
            for provider, _, graph, note, _ in self.partitions
        ]
        where = {name: index for index, part in enumerate(partitions) for name in part.nodes}
        pending = set(_sources(self.pending, nested=True))
        rows = []
        for name, operator in model_nodes.items():
            if name in where:
                provider = partitions[where[name]].provider
                refusals = {k: v for k, v in self.refusals.get(name, {}).items() if k != provider}
                rows.append(
                    NodePlacement(name, *operator, "placed", provider, where[name], refusals)
                )
            else:
                rows.append(
                    NodePlacement(name, *operator, "pending" if name in pending else "folded")
                )
        return Placement(tuple(rows), tuple(partitions), tuple(self._crossings()))

    def reader(self, name: str) -> tuple[str | None, MemoryInfo]:
        """The first provider to read an input of the graph, and the memory that it wants."""
        for value in self.graph.inputs if self.graph else ():
            for part in self.partitions if value.name == name else ():
                if value in part.reads:
                    return part.provider, part.reads[value]
        return None, HOST

    def written_in(self, index: int) -> MemoryInfo:
        """The memory in which an output of the graph is computed."""
        if self.graph is None:
            return HOST
        value = self.graph.outputs[index]
        return next(
            (_written_in(p, value) for p in self.partitions if value in p.graph.outputs), HOST
        )

    def _crossings(self) -> Iterator[Crossing]:
        parts = self.partitions
        source: dict[Value, int | None] = dict.fromkeys(self.graph.inputs if self.graph else ())
        source.update({value: at for at, part in enumerate(parts) for value in part.graph.outputs})
        uses: list[tuple[Value, int | None]] = [
            (v, at) for at, p in enumerate(parts) for v in p.graph.inputs
        ]
        uses += [(value, None) for value in (self.graph.outputs if self.graph else ())]
        for value, target in uses:
            if value in source:
                origin = source[value]
                here = HOST if origin is None else _written_in(parts[origin], value)
                there = HOST if target is None else parts[target].reads.get(value, HOST)
                shape = "" if value.shape is None else list(value.shape)
                yield Crossing(
                    value.name, f"{value.type}{shape}", source[value], target, here != there
                )


@dataclass(frozen=True)
class AssignedNode:
    name: str
    domain: str
    op_type: str


@dataclass(frozen=True)
class AssignedSubgraph:
    """A partition, as ONNX Runtime reports one."""

    ep_name: str
    nodes: tuple[AssignedNode, ...]

    def get_nodes(self) -> list[AssignedNode]:
        return list(self.nodes)


def _written_in(part: Placed, value: Value) -> MemoryInfo:
    return HOST if stays_on_host(value) else part.memory


def _sources(nodes: Iterable[Node], *, nested: bool) -> tuple[str, ...]:
    every = Graph((), (), tuple(nodes)).walk() if nested else nodes
    return tuple(dict.fromkeys(source for node in every for source in node.sources))
