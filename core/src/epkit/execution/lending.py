"""Which of the user's tensors the programs of a plan may write to."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import field
from typing import Any, NamedTuple

from epkit_api import Graph, MemoryInfo, Value
from epkit_api.contract.memory import Tensor
from epkit_api.records import dataclass


@dataclass(frozen=True, eq=False)
class Offer:
    """What the user has bound, by the model's indices. It serves many runs, one at a time."""

    outputs: Mapping[int, Tensor]
    """Those that overlap nothing else, unless they are one of the inputs."""
    lies_on: Mapping[int, int]
    """For such an output, that input."""
    input_memories: Sequence[MemoryInfo]
    notes: dict[Hashable, Any] = field(default_factory=dict)
    """What plans, and the choice among them, have made of it."""


class Loan(NamedTuple):
    """An offer, by the values of one plan."""

    outputs: Mapping[Value, Tensor]
    lies_on: Mapping[Value, Value]
    input_memories: Mapping[Value, MemoryInfo]
    shares: dict[Hashable, Any]
    """What each program gets of it."""


def loan_of(offer: Offer, graph: Graph, expendable: Mapping[Value, Graph]) -> Loan:
    """`expendable` has the inputs whose data just one partition needs, each with that."""
    outputs: dict[Value, Tensor] = {}
    lies_on: dict[Value, Value] = {}
    for index, tensor in offer.outputs.items():
        if (value := graph.outputs[index]) in outputs:
            continue
        if index in offer.lies_on:
            under = graph.inputs[offer.lies_on[index]]
            if under not in expendable or not expendable[under].is_output(value):
                continue
            lies_on[value] = under
        outputs[value] = tensor
    return Loan(outputs, lies_on, dict(zip(graph.inputs, offer.input_memories, strict=True)), {})
