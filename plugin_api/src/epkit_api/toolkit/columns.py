"""Looking at many tensors at once, in loops that run in C.

A decoder has dozens of caches, and a line of Python for each would show in the time of a step.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import compress, count, repeat
from operator import attrgetter, is_not, itemgetter, ne, or_
from typing import Any, TypeVar

Item = TypeVar("Item")

shape_of, dtype_of = attrgetter("shape"), attrgetter("dtype")


def picked(items: Sequence[Item], indices: Iterable[int]) -> list[Item]:
    return list(map(items.__getitem__, indices))


def picker(indices: Sequence[int]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    """`picked`, several times as fast, for indices that serve often. Lists or tuples come back."""
    start, stop = (indices[0], indices[-1] + 1) if indices else (0, 0)
    is_slice = start >= 0 and list(indices) == list(range(start, stop))
    return itemgetter(slice(start, stop)) if is_slice else itemgetter(*indices)


def where(flags: Iterable[object]) -> list[int]:
    return list(compress(count(), flags))


def others(items: Iterable[object], expected: Iterable[object]) -> list[int]:
    """Where an item is not the very object that is expected."""
    return where(map(is_not, items, expected))


def column(items: Iterable[object], attribute: str, default: object = None) -> list[Any]:
    return list(map(getattr, items, repeat(attribute), repeat(default)))


def misfits(
    items: Sequence[object], shapes: Iterable[object], dtypes: Iterable[object]
) -> list[int]:
    """Where an item is not a tensor of its shape and dtype."""
    wrong_shapes = map(ne, column(items, "shape", NotImplemented), shapes)
    return where(map(or_, wrong_shapes, map(ne, column(items, "dtype"), dtypes)))
