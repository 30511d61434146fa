"""Grouping nodes into partitions that can run one after another, in near-linear time."""

import heapq
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from epkit_api.collection import paused_collection
from epkit_api.graph import Graph, Node


class Grouping(NamedTuple):
    partitions: list[tuple[int, list[Node]]]
    """Each with its colour, in running order."""
    broken: list[Node]
    """The nodes of groups that could not stay whole: a path leaves them and comes back."""


@paused_collection()
def group_nodes(
    graph: Graph, colours: Mapping[Node, int], groups: Iterable[Sequence[Node]] = ()
) -> Grouping:
    """Split the graph into runs of one colour, keeping each of `groups` within a run.

    It runs all that is ready of one colour before it turns to another, the highest first. That
    clears the way for the low colours, which thus get the fewest partitions.
    """
    in_order, groups = [colours[node] for node in graph.nodes], list(groups)
    if len(set(in_order)) == 1 and not groups:
        return Grouping([(in_order[0], list(graph.nodes))], [])
    schedule = _Schedule(graph, in_order, groups)
    partitions: list[tuple[int, list[int]]] = []
    while schedule.remaining:
        if not schedule.ready:
            schedule.break_cycle()
            continue
        colour = max(schedule.ready)
        if not partitions or partitions[-1][0] != colour:
            partitions.append((colour, []))
        partitions[-1][1].extend(schedule.drain(colour))
    nodes = graph.nodes
    return Grouping(
        [(colour, [nodes[i] for i in sorted(members)]) for colour, members in partitions],
        [nodes[i] for i in schedule.broken],
    )


class _Schedule:
    """Kahn's algorithm over units: single nodes or merged groups, each named by its first node."""

    def __init__(self, graph: Graph, colours: list[int], groups: Iterable[Sequence[Node]]) -> None:
        index = {node: i for i, node in enumerate(graph.nodes)}
        self._colours = colours
        self._needs = [
            [index[writer] for value in node.reads if (writer := graph.producer(value))]
            for node in graph.nodes
        ]
        self._feeds: list[list[int]] = [[] for _ in graph.nodes]
        for node, sources in enumerate(self._needs):
            for source in sources:
                self._feeds[source].append(node)
        self._unit = _merge(len(index), ([index[node] for node in group] for group in groups))
        self._members: dict[int, list[int]] = {}
        for node, unit in enumerate(self._unit):
            self._members.setdefault(unit, []).append(node)
        self._done = [False] * len(index)
        self._first_undone = 0
        self._waiting: dict[int, int] = {}
        self.ready: dict[int, list[int]] = {}
        self.remaining = len(index)
        self.broken: list[int] = []
        for unit in self._members:
            self._admit(unit)

    def drain(self, colour: int) -> list[int]:
        drained: list[int] = []
        while self.ready[colour]:
            unit = heapq.heappop(self.ready[colour])
            for node in self._members.pop(unit):
                self._done[node] = True
                drained.append(node)
                for other in (self._unit[reader] for reader in self._feeds[node]):
                    if other != unit:
                        self._waiting[other] -= 1
                        self._offer(other)
        del self.ready[colour]
        self.remaining -= len(drained)
        return drained

    def break_cycle(self) -> None:
        """Nothing is ready, so some units wait for each other. Dissolve a group among them."""
        path: dict[int, int] = {}
        self._first_undone = self._done.index(False, self._first_undone)
        unit = self._unit[self._first_undone]
        while unit not in path:
            path[unit] = len(path)
            unit = self._blockers(unit)[0]
        culprit = next(u for u in list(path)[path[unit] :] if len(self._members[u]) > 1)
        members = self._members.pop(culprit)
        self.broken += members
        for node in members:
            self._unit[node], self._members[node] = node, [node]
        for node in members:
            self._admit(node)

    def _blockers(self, unit: int) -> list[int]:
        sources = (
            s for node in self._members[unit] for s in self._needs[node] if not self._done[s]
        )
        return [self._unit[source] for source in sources if self._unit[source] != unit]

    def _admit(self, unit: int) -> None:
        self._waiting[unit] = len(self._blockers(unit))
        self._offer(unit)

    def _offer(self, unit: int) -> None:
        if not self._waiting[unit]:
            heapq.heappush(self.ready.setdefault(self._colours[unit], []), unit)


def _merge(count: int, groups: Iterable[list[int]]) -> list[int]:
    """For each node, the first node of all that overlapping groups join it to."""
    parent = list(range(count))

    def root(node: int) -> int:
        while parent[node] != node:
            parent[node] = parent[parent[node]]
            node = parent[node]
        return node

    for group in groups:
        roots = {root(node) for node in group}
        first = min(roots, default=0)
        for other in roots:
            parent[other] = first
    return [root(node) for node in range(count)]
