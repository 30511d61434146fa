"""A plan: a flat list of calls whose sizes are expressions."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from epkit_api.dims import Dim, Facts
from epkit_api.dims.plain import Plain
from epkit_api.graph import Constant, Value
from epkit_api.records import dataclass
from epkit_api.toolkit.memory_plan import Lifetime

Home: TypeAlias = Literal["input", "output", "weight", "scratch", "fault"]


class Pointer(NamedTuple):
    home: Home
    number: int
    offset: Dim
    """In bytes."""


class Step(NamedTuple):
    """Kind, name and details mean what the provider wants them to."""

    kind: str
    name: str
    work: Dim
    """The step is skipped if this is 0."""
    details: Plain
    arguments: Sequence[Dim | Pointer]
    nodes: Sequence[str]


class InPlace(NamedTuple):
    """An output that may lie on an input."""

    output: int
    input: int
    copies: Sequence[int]
    """The steps that only copy the one to the other, and are then left out."""


@dataclass(frozen=True, eq=False)
class Plan:
    inputs: Sequence[Value]
    """Those with contents are taken on the host."""
    facts: Facts
    steps: Sequence[Step]
    scratch: Sequence[Lifetime]
    outputs: Sequence[Value]
    """Those with contents follow from the sizes, and are made on the host."""
    faults: Sequence[str]
    """What each number means that a kernel may report, from 1 on."""
    in_place: Sequence[InPlace] = ()


@dataclass(frozen=True, eq=False)
class Bundle:
    """A compiled partition."""

    plans: Sequence[Plan]
    """The first that fits the inputs, and whose assumptions hold, is run."""
    weights: Sequence[Constant]
    code: bytes
    """The provider's compiled kernels, if it has any."""

    @property
    def in_place(self) -> set[tuple[int, int]]:
        """Each output that may lie on an input in all the plans, with that input."""
        return set.intersection(
            *[{(p.output, p.input) for p in plan.in_place} for plan in self.plans]
        )
