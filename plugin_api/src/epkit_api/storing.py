"""Marking the only classes and functions that a stored plan may name."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

Marked = TypeVar("Marked", bound=Callable[..., Any])

IMPORTED_NS = time.time_ns()
"""When this process began to read epkit's code. Files that change later may not be what it runs."""

_marked: set[object] = set()


def storable(item: Marked) -> Marked:
    """Mark a module's own class or function. A stored plan can call it with any arguments."""
    _marked.add(item)
    return item


def is_storable(item: object) -> bool:
    return callable(item) and item in _marked
