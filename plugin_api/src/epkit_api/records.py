"""A dataclass that is cheap to define, for types that stay inside a package.

Generating a frozen dataclass's six methods takes most of a millisecond, at every start.
"""

from dataclasses import dataclass, field, fields
from typing import Any, TypeVar, dataclass_transform

Class = TypeVar("Class")


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
def record(kind: type[Class]) -> type[Class]:
    """Instances compare by identity. Only the type checker keeps them from being changed."""
    kind.__doc__ = kind.__doc__ or kind.__name__  # or dataclass would work out a signature for it
    if kind.__repr__ is object.__repr__:
        kind.__repr__ = _described  # type: ignore[method-assign]
    return dataclass(kind, eq=False, repr=False)


def _described(item: Any) -> str:
    members = ", ".join(f"{f.name}={getattr(item, f.name)!r}" for f in fields(item) if f.repr)
    return f"{type(item).__name__}({members})"
