"""The registry of native lowerings."""

import functools
import importlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeAlias

from epkit_api import Node
from epkit_cpu.lowering import operators

if TYPE_CHECKING:
    from epkit_cpu.lowering.builder import Builder

Lowering: TypeAlias = Callable[["Builder", Node], None]
"""Sets each of the node's outputs in the builder, or raises Decline before it emits anything."""

registered: dict[tuple[str, str, str], list[Lowering]] = {}
"""By family, domain and operator."""


class Decline(Exception):
    """This use of the operator is for another lowering, or for the plain path."""


def lowers(*op_types: str, domain: str = "") -> Callable[[Lowering], Lowering]:
    """Register a lowering. `FAMILIES` must list its operators under its module."""

    def register(lowering: Lowering) -> Lowering:
        family = lowering.__module__.rpartition(".")[2]
        for op_type in op_types:
            registered.setdefault((family, domain, op_type), []).append(lowering)
        return lowering

    return register


def lowerings_of(domain: str, op_type: str, *, of_codes: bool = True) -> Iterator[Lowering]:
    """In the order to try them. `of_codes` includes those that need 8-bit values."""
    for family in _families_of(op_type):
        if of_codes or not family.startswith("integer_"):
            _load(family)
            yield from registered.get((family, domain, op_type), ())


@functools.lru_cache(maxsize=1024)
def _families_of(op_type: str) -> list[str]:
    return [family for family, names in operators.FAMILIES.items() if op_type in names.split()]


@functools.cache
def _load(family: str) -> None:
    importlib.import_module(f"{operators.__name__}.{family}")
