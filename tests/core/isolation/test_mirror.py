import sys
from types import SimpleNamespace

import numpy as np
import pytest

from epkit.isolation.mirror import Originals, rebuilt
from epkit.loading import load_model
from epkit.testing.graph_cases import graph_cases
from epkit_api import Constant, Graph, Node, TensorType, Value
from epkit_api.dims import Facts, as_symbol, broadcast, evaluate, maximum, minimum, symbol
from epkit_api.inference import Simplifier
from epkit_api.toolkit.cache_keys import graph_digest
from epkit_api.toolkit.worker import Worker
from epkit_cpu.plugin import CpuFactory


class Mirror:
    """Both sides in this process."""

    def __init__(self):
        self.originals = Originals(Worker(sys.executable, "never started"))
        self.objects, self.ask = {}, self.originals.read

    def twin(self, graph):
        process = SimpleNamespace(holds=lambda handle: handle.key in self.objects)
        return rebuilt(self.originals.describe(graph, process)[0], self)


@pytest.mark.parametrize("case", graph_cases(0), ids=lambda case: case.name)
def test_a_twin_has_the_same_digest(case):
    graph = load_model(case.model.SerializeToString()).graph
    graph = Simplifier(evaluate=CpuFactory().evaluate)(graph, graph.inputs, Facts())
    assert graph_digest(Mirror().twin(graph)) == graph_digest(graph)


def test_expressions_keep_their_values():
    a, b = symbol("a"), symbol("b")
    shape = (a, b, (3 * a * b + 1) // 2 - b, minimum(a, 4), maximum(a, b), broadcast(a, b), a // b)
    value = Value("x", TensorType(np.dtype(np.float32), shape))
    twin = Mirror().twin(Graph((value,), (value,), ())).inputs[0].shape
    sizes = {as_symbol(twin[0]): 7, as_symbol(twin[1]): 1}
    assert [evaluate(dim, sizes) for dim in twin] == [7, 1, 10, 4, 7, 7, 7]


def test_nodes_keep_their_identity_and_weights_wait_until_they_are_read():
    reads = []
    weight = Constant(np.dtype(float), (999,), lambda: reads.append(1) or np.ones(999), "key")
    x, y = Value("x"), Value("y")
    add = Node("Add", (x, Value.of("w", weight)), (y,))
    graph, mirror = Graph((x,), (y,), (add,)), Mirror()
    whole, part = mirror.twin(graph), mirror.twin(graph.subgraph([add]))
    assert whole.nodes == part.nodes != graph.nodes
    assert not reads
    assert part.nodes[0].inputs[1].constant.read().sum() == 999
