"""Compiling the partitions of a graph, once for each variant of it that the inputs call for."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from epkit.execution.guard import guarded
from epkit.execution.plan import Call, Plan
from epkit.planning.partitioner import Partition, Partitioner
from epkit.planning.placement import CORE, Record
from epkit.providers.selection import ActiveProvider
from epkit_api import EpkitError, Graph, InvalidModel, Node, Program, ProviderError, RunContext
from epkit_api.dims import Facts
from epkit_api.toolkit.control_flow import run_control_flow
from epkit_api.toolkit.ownership import owned
from epkit_api.toolkit.specializer import Binder, Specializer


class GraphRunner:
    """Runs a model's graph, or a body, across a session's providers."""

    def __init__(
        self,
        graph: Graph,
        partitioner: Partitioner,
        admit: Callable[[Sequence[Any]], None] | None = None,
    ) -> None:
        self._graph, self._partitioner = graph, partitioner
        self._per_shape = any(active.provider.static_shapes for active in partitioner.providers)
        self._planner = _Planner(partitioner, Record(pending=list(graph.nodes)))
        self._specializer = Specializer(
            graph, partitioner.simplifier, self._planner.plan, admit=admit, fixed=self._per_shape
        )
        self.bind = self._specializer.bind

    def prepare(self) -> None:
        """Plan now, unless a provider must see real shapes first."""
        if self._per_shape and any(v.static_shape is None for v in self._graph.inputs):
            graph = self._partitioner.simplifier(self._graph, self._graph.inputs, Facts())
            self._planner.record.pending = list(graph.nodes)
        else:
            self._specializer.prepare(replan=False)

    def run(self, inputs: Sequence[Any], context: RunContext) -> Sequence[Any]:
        return self.bind(inputs)(inputs, context)

    def record(self) -> Record:
        """What went where in the newest plan, and in those of the bodies that core runs."""
        total = Record()
        total.include(self._planner.record)
        for body in self._planner.bodies:
            total.include(body.record())
        return total


class _Planner:
    def __init__(self, partitioner: Partitioner, record: Record) -> None:
        self._partitioner = partitioner
        self.record = record
        self.bodies: list[GraphRunner] = []

    def plan(self, graph: Graph, facts: Facts) -> Binder[Program]:
        draft = _Planner(self._partitioner, Record())
        calls = draft._calls(graph, self._partitioner)
        self.record, self.bodies = draft.record, draft.bodies
        return Plan(graph, calls).bind

    def _calls(self, graph: Graph, partitioner: Partitioner) -> list[Call]:
        calls = []
        for partition in partitioner.partition(graph, self.record):
            owner = partition.owner
            try:
                program = (
                    _compile(owner, partition.graph) if owner else self._around(partition.graph)
                )
            except EpkitError as error:
                successors = (
                    partitioner.providers[partitioner.providers.index(owner) + 1 :] if owner else []
                )
                if owner is None or not successors:
                    raise
                self._note_failure(owner, partition, error)
                calls += self._calls(partition.graph, replace(partitioner, providers=successors))
            else:
                self.record.partitions.append(
                    (owner.name if owner else CORE, partition.graph.nodes)
                )
                calls.append(Call(owner, partition.graph, program))
        return calls

    def _note_failure(self, owner: ActiveProvider, partition: Partition, error: EpkitError) -> None:
        nodes = partition.graph.nodes
        for node in nodes:
            self.record.refuse(node, owner.name, f"its partition failed to compile: {error}")
        message = (
            f"{len(nodes)} nodes go to the next provider, since they failed to compile: {error}"
        )
        warnings.warn(message, RuntimeWarning, stacklevel=2)

    def _around(self, graph: Graph) -> Program:
        """A program for one control-flow node, whose bodies are partitioned in their turn."""
        (node,) = graph.nodes
        runners = {name: GraphRunner(body, self._partitioner) for name, body in node.bodies.items()}
        for runner in runners.values():
            with contextlib.suppress(InvalidModel):  # a body's faults count only when it runs
                runner.prepare()
        self.bodies += runners.values()
        return functools.partial(_run_around, graph, node, runners)


def _compile(owner: ActiveProvider, partition: Graph) -> Program:
    try:
        program = owner.provider.compile(partition)
    except EpkitError:
        raise
    except Exception as error:
        raise ProviderError(f"{owner.name}: {type(error).__name__}: {error}") from error
    return program if owner.is_fallback else guarded(owner.name, partition, program)


def _run_around(
    graph: Graph,
    node: Node,
    runners: dict[str, GraphRunner],
    inputs: Sequence[Any],
    context: RunContext,
) -> list[Any]:
    known = dict(zip(graph.inputs, inputs, strict=True))
    values = [
        None if value is None else value.constant.read() if value.constant else known[value]
        for value in node.inputs + node.captures
    ]
    bodies = {
        name: functools.partial(runner.run, context=context) for name, runner in runners.items()
    }
    results = dict(zip(node.outputs, run_control_flow(node, values, bodies), strict=True))
    return owned([results[value] for value in graph.outputs], values)
