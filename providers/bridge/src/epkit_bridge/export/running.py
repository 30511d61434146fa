"""What epkit's core does for a provider, as far as one fused node needs it."""

import warnings
from collections.abc import Callable, Sequence
from typing import TypeAlias

from epkit_api import (
    HOST,
    Array,
    Graph,
    ProviderConfig,
    ProviderError,
    ProviderFactory,
    RunContext,
    Value,
)
from epkit_api.dims import Facts, Sizes
from epkit_api.inference import Evaluate, Simplifier
from epkit_api.toolkit.grouping import group_nodes
from epkit_api.toolkit.interpreter import node_by_node
from epkit_api.toolkit.shape_tensors import ShapeTensors
from epkit_api.toolkit.specializer import Binder, Specializer
from epkit_bridge.export.claiming import as_offered
from epkit_bridge.export.device import Device

Run: TypeAlias = Callable[[Sequence[Array]], Sequence[Array]]


class Host:
    def __init__(
        self, factory: ProviderFactory, config: ProviderConfig, evaluate: Evaluate
    ) -> None:
        self.name, self.provider = factory.name, factory.create_provider(config)
        self.simplifier = Simplifier(evaluate=evaluate)
        memory = self.provider.memory
        self._device = None if memory == HOST else Device(factory, config.devices, self.provider)

    def compile(self, graph: Graph) -> Run:
        """It is compiled now, and again only for inputs that break what that assumed."""
        specializer = Specializer(graph, self.simplifier, self._plan)
        specializer.prepare(replan=False)
        return lambda inputs: specializer.bind(inputs)(inputs)

    def _plan(self, graph: Graph, facts: Facts) -> Binder[Run]:
        steps = self._steps(as_offered(self.provider, graph))
        present = {*graph.inputs, *(value for part, _ in steps for value in part.outputs)}
        needed = [*graph.outputs, *(value for part, _ in steps for value in part.inputs)]
        absent = [value for value in dict.fromkeys(needed) if value not in present]
        constants = {value: value.constant.read() for value in absent if value.constant}
        from_shapes = [value for value in absent if value.constant is None]
        shape_tensors, sources, results = ShapeTensors(from_shapes), graph.inputs, graph.outputs

        def bind(sizes: Sizes) -> Run:
            fixed = constants | dict(zip(from_shapes, shape_tensors.bind(sizes), strict=True))

            def run(inputs: Sequence[Array]) -> list[Array]:
                known = fixed | dict(zip(sources, inputs, strict=True))
                for part, step in steps:
                    outputs = step([known[value] for value in part.inputs])
                    known.update(zip(part.outputs, outputs, strict=True))
                return [known[value] for value in results]

            return run

        return bind

    def _steps(self, graph: Graph) -> list[tuple[Graph, Run]]:
        """One, unless the provider refuses a node that it now sees apart from the model."""
        if not graph.nodes:
            return []
        capability = self.provider.get_capability(graph.subgraph(graph.nodes))
        colours = {node: int(node not in capability.claimed) for node in graph.nodes}
        steps = []
        for is_refused, nodes in group_nodes(graph, colours, capability.groups).partitions:
            part = graph.subgraph(nodes)
            steps.append((part, self._evaluated(part) if is_refused else self._compiled(part)))
        return steps

    def _evaluated(self, part: Graph) -> Run:
        message = f"{self.name} refuses {part.nodes[0]} after all, so numpy computes it"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
        program = node_by_node(part, self.simplifier.evaluate)
        return lambda inputs: program(inputs, RunContext())

    def _compiled(self, part: Graph) -> Run:
        provider, outputs = self.provider, part.outputs
        program = provider.compile(part)

        def watched(inputs: Sequence[Array], context: RunContext) -> Sequence[Array]:
            provider.on_run_start(context)
            try:
                return _checked(outputs, program(inputs, context))
            finally:
                provider.on_run_end(context)

        if self._device:
            return self._device.on_host(watched, provider.input_memories(part, program))
        return lambda inputs: watched(inputs, RunContext())


def _checked(outputs: Sequence[Value], results: Sequence[Array]) -> Sequence[Array]:
    """ONNX Runtime would only log a wrong shape, and go on."""
    if not isinstance(results, list | tuple) or len(results) != len(outputs):
        raise ProviderError(f"it must return a list of {len(outputs)} outputs")
    for value, result in zip(outputs, results, strict=True):
        shape = result.shape if value.shape is None else value.shape
        pairs = zip(shape, result.shape, strict=False)
        if len(shape) != result.ndim or any(isinstance(a, int) and a != b for a, b in pairs):
            raise ProviderError(f"it returned the shape {list(result.shape)} for {value}")
    return results
