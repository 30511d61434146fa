"""A small provider that runs what it claims in numpy, and keeps a note of all that it is asked."""

import random

import epkit
from epkit_api import Capability, Provider, ProviderFactory
from epkit_cpu.plugin import CpuFactory

CPU = CpuFactory.name


class NumpyProvider(Provider):
    def __init__(self, factory):
        self._factory, self.static_shapes = factory, factory.static_shapes
        self._evaluate = CpuFactory().evaluate

    def get_capability(self, graph):
        self._factory.offered.append(graph)
        return self._factory.claim(graph)

    def compile(self, partition):
        self._factory.compiled.append(partition)

        def run(inputs, context):
            known = dict(zip(partition.inputs, inputs, strict=True))
            for node in partition.nodes:
                arrays = [
                    v and (v.constant.read() if v.constant else known[v])
                    for v in node.inputs + node.captures
                ]
                known.update(zip(node.outputs, self._evaluate(node, arrays), strict=True))
                self._factory.ran.update(node.sources)
            return [known[value] for value in partition.outputs]

        return self._factory.wrap(partition, run)


class NumpyFactory(ProviderFactory):
    """`claim` answers `get_capability`. `wrap` may stand between a partition and its program."""

    vendor, version, api_version = "tests", "1.0", (1, 0)

    def __init__(self, claim, *, name="Numpy", static_shapes=False, wrap=lambda _, run: run):
        self.name = f"{name}ExecutionProvider"
        self.claim, self.static_shapes, self.wrap = claim, static_shapes, wrap
        self.offered, self.compiled, self.ran = [], [], set()

    def create_provider(self, config):
        return NumpyProvider(self)


def claiming(wanted):
    """Claims the nodes for which `wanted` holds, except those with bodies."""

    def why_not(node):
        return None if wanted(node) and not node.bodies else "not wanted"

    return lambda graph: Capability.by_node(graph, why_not)


def operators(*op_types):
    return claiming(lambda node: node.op_type in op_types)


def at_random(seed, share=0.5):
    """A node's lot depends on its name alone, so it is the same in every plan."""
    return claiming(lambda node: random.Random(f"{seed} {node.name}").random() < share)


def session_on(model, *factories, options=None):
    return epkit.InferenceSession(model.SerializeToString(), options, list(factories))


def owners(session):
    """The provider of each node that has one, by the start of its name."""
    return {
        node.name: node.provider.removesuffix("ExecutionProvider")
        for node in session.placement().nodes
        if node.provider
    }
