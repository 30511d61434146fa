"""Which function lowers each operator."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

from epkit_api import Node

if TYPE_CHECKING:
    from epkit_cuda.lowering.builder import Builder

Lowering: TypeAlias = Callable[["Builder", Node], None]

LOWERINGS: dict[tuple[str, str], Lowering] = {}


class Decline(Exception):
    """A lowering does not take this form of its operator. Users read the reason."""


def lowers(*op_types: str, domain: str = "") -> Callable[[Lowering], Lowering]:
    def register(lowering: Lowering) -> Lowering:
        LOWERINGS.update({(domain, op_type): lowering for op_type in op_types})
        return lowering

    return register
