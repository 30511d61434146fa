"""Partitions of random graphs can run in order, and are the same every time."""

import random

import pytest

from epkit_api import Graph, Node, Value
from epkit_api.toolkit.grouping import group_nodes


def grouped(seed):
    rng = random.Random(seed)
    values, nodes = [Value("x")], []
    for index in range(40):
        reads = [rng.choice(values[-rng.choice([2, 40]) :]) for _ in range(rng.randint(1, 3))]
        values.append(Value(f"v{index}"))
        node = Node("Op", tuple(reads[:2]), (values[-1],), name=str(index), captures=(*reads[2:],))
        nodes.append(node)
    graph = Graph((values[0],), (values[-1],), tuple(nodes))
    colours = {node: rng.randrange(3) for node in nodes}
    alike = [[node for node in nodes if colours[node] == colour] for colour in range(3)]
    groups = [rng.sample(rng.choice(alike), 2) for _ in range(rng.randint(0, 6))]
    return graph, colours, groups, group_nodes(graph, colours, groups)


@pytest.mark.parametrize("seed", range(40))
def test_partitions_run_in_order_and_keep_their_groups(seed):
    graph, colours, groups, (partitions, broken) = grouped(seed)
    known, home = set(graph.inputs), {}
    for index, (colour, nodes) in enumerate(partitions):
        for node in nodes:
            assert colours[node] == colour and node not in home
            assert known.issuperset(node.reads)
            known.update(node.writes)
            home[node] = index
    assert len(home) == len(graph.nodes)
    for a, b in groups:
        assert home[a] == home[b] or {a, b} <= set(broken)
    again = grouped(seed)[-1].partitions
    assert repr(again) == repr(partitions)
