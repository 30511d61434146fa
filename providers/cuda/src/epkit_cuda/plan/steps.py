"""A plan: a flat list of calls whose sizes are expressions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from epkit_api import Constant, Value
from epkit_api.dims import Dim, Facts
from epkit_api.toolkit.memory_plan import Lifetime

Home: TypeAlias = Literal["input", "output", "weight", "scratch", "fault"]
Kind: TypeAlias = Literal["kernel", "gemm", "convolution"]


class Pointer(NamedTuple):
    home: Home
    number: int
    offset: Dim
    """In bytes."""


class Step(NamedTuple):
    kind: Kind
    name: str
    work: Dim
    """How many blocks a kernel has work for. A step of any kind is skipped if this is 0."""
    threads: int
    arguments: Sequence[Dim | Pointer]
    """A kernel's parameters, with each float as its bits; or the fields of a library's call."""
    nodes: Sequence[str]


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


@dataclass(frozen=True, eq=False)
class Bundle:
    """A compiled partition."""

    plans: Sequence[Plan]
    """The first that fits the inputs, and whose assumptions hold, is run."""
    weights: Sequence[Constant]
    cubin: bytes
