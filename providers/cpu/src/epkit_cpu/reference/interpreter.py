"""A whole graph on the plain numpy path, one node at a time and with no inference."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from epkit_api import Graph, RunContext
from epkit_api.toolkit.interpreter import node_by_node
from epkit_cpu.reference.registry import evaluate


def interpreted(graph: Graph) -> Callable[[Sequence[Any]], Sequence[Any]]:
    """For many runs. The graph's constants are read once, at the first."""
    context = RunContext()
    program = functools.cache(lambda: node_by_node(graph, evaluate))
    return lambda inputs: program()(inputs, context)


def interpret(graph: Graph, inputs: Sequence[Any]) -> list[Any]:
    return list(interpreted(graph)(inputs))
