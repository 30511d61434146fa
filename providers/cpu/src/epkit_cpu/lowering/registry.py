"""The registry of native lowerings."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

from epkit_api import Node

if TYPE_CHECKING:
    from epkit_cpu.lowering.builder import Builder

Lowering: TypeAlias = Callable[["Builder", Node], None]
"""Sets each of the node's outputs in the builder, or raises Decline before it emits anything."""

_lowerings: dict[tuple[str, str], list[Lowering]] = {}


class Decline(Exception):
    """This use of the operator is for another lowering, or for the plain path."""


def lowers(*op_types: str, domain: str = "", first: bool = False) -> Callable[[Lowering], Lowering]:
    """Register a lowering. Those marked `first` are tried before the others."""

    def register(lowering: Lowering) -> Lowering:
        for op_type in op_types:
            known = _lowerings.setdefault((domain, op_type), [])
            known.insert(0 if first else len(known), lowering)
        return lowering

    return register


def lowerings_of(domain: str, op_type: str) -> list[Lowering]:
    return _lowerings.get((domain, op_type), [])
