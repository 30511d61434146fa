"""Marking the only classes and functions that a stored plan may name."""

from collections.abc import Callable
from typing import Any, TypeVar

Marked = TypeVar("Marked", bound=Callable[..., Any])

_marked: set[object] = set()


def storable(item: Marked) -> Marked:
    """Mark a module's own class or function. A stored plan can call it with any arguments."""
    _marked.add(item)
    return item


def is_storable(item: object) -> bool:
    return callable(item) and item in _marked
