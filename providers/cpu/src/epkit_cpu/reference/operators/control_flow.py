"""Control flow, with its bodies on the plain path too."""

from typing import Any

from epkit_api.graph import Node
from epkit_api.ops import MICROSOFT
from epkit_api.toolkit.control_flow import run_control_flow
from epkit_cpu.reference.interpreter import interpreted
from epkit_cpu.reference.registry import implements


@implements("If", "Loop", "Scan", "SequenceMap")
@implements("BeamSearch", "GreedySearch", "Sampling", "WhisperBeamSearch", domain=MICROSOFT)
def control_flow(node: Node, *values: Any) -> tuple[Any, ...]:
    bodies = {name: interpreted(body) for name, body in node.bodies.items()}
    return tuple(run_control_flow(node, values, bodies))
