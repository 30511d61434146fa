"""A provider's answer to the question of which nodes it can run."""

from collections.abc import Callable, Iterable

from epkit_api.graph import Graph, Node


class Capability:
    """Claims and refusals. Providers claim; core decides, and forms the partitions."""

    def __init__(self) -> None:
        self.claimed: set[Node] = set()
        self.groups: list[tuple[Node, ...]] = []
        self.preferred_groups: list[tuple[Node, ...]] = []
        self.refusals: dict[Node, str] = {}
        self.wants_bodies = True
        """Whether core should offer each refused operator again, as its function body."""

    @classmethod
    def by_node(cls, graph: Graph, why_not: Callable[[Node], str | None]) -> "Capability":
        """Claim each node for which `why_not` has no reason."""
        capability = cls()
        for node in graph.nodes:
            if reason := why_not(node):
                capability.refuse(node, reason)
            else:
                capability.claim(node)
        return capability

    def claim(self, node: Node) -> None:
        self.claimed.add(node)

    def claim_group(self, nodes: Iterable[Node]) -> None:
        """Claim nodes that must end up in one partition, or not be given at all."""
        self.groups.append(tuple(nodes))
        self.claimed.update(self.groups[-1])

    def prefer_group(self, nodes: Iterable[Node]) -> None:
        """Claim nodes that should share a partition, but may be split if they cannot."""
        self.preferred_groups.append(tuple(nodes))
        self.claimed.update(self.preferred_groups[-1])

    def refuse(self, node: Node, reason: str) -> None:
        """Users see the reason. Leave the node's name out, so that like refusals group."""
        self.refusals[node] = reason
