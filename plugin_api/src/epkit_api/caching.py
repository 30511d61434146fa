"""A `cached_property` that takes no lock.

Python 3.11's holds one for the whole class while it computes, which a forked child inherits held.
"""

from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar, overload

Result = TypeVar("Result")


class cached_property(Generic[Result]):
    """Threads that race may each compute the value, and all get the one that was stored first."""

    def __init__(self, compute: Callable[[Any], Result]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...

    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Result: ...

    def __get__(self, instance: object, owner: type | None = None) -> Result | Self:
        if instance is None:
            return self
        value: Result = vars(instance).setdefault(self._name, self._compute(instance))
        return value
