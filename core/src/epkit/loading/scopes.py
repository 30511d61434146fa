"""What names mean at each place in a model, and which outer values a nested graph reads."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import field
from typing import NamedTuple

from epkit.loading.drafts import DraftGraph
from epkit.loading.names import shortened
from epkit_api.graph import Node, Type, Value
from epkit_api.records import dataclass


@dataclass(slots=True, eq=False)
class Frame:
    """A graph under construction. The functions that it calls put their nodes in it too."""

    parent: Frame | None = None
    depth: int = 0
    nodes: list[Node] = field(default_factory=list)
    captured: dict[Value, Value] = field(default_factory=dict)
    """The input that stands for each value read from the parent."""

    def reach(self, value: Value, owner: Frame) -> Value:
        """What stands here for a value of `owner`, which is this frame or encloses it."""
        if owner is self or self.parent is None:
            return value
        return self.capture(self.parent.reach(value, owner))

    def capture(self, outer: Value) -> Value:
        if outer not in self.captured:
            self.captured[outer] = Value(outer.name, outer.type)
        return self.captured[outer]


@dataclass(slots=True, kw_only=True)
class Context:
    """What holds throughout the model's own graphs, or throughout one call of a function."""

    opsets: Mapping[str, int]
    attributes: Mapping[str, object] | None = None
    prefix: str = ""
    sources: tuple[str, ...] = ()
    versions: dict[str, int] = field(default_factory=dict)
    """The opsets that have been checked."""


@dataclass(slots=True, eq=False)
class Scope:
    """The names of one graph, or of one call of a function."""

    frame: Frame
    context: Context
    types: Mapping[str, Type | None]
    parent: Scope | None = None
    values: dict[str, Value | None] = field(default_factory=lambda: {"": None})
    """None is an omitted input."""
    results: dict[str, Value] = field(default_factory=dict)
    """The caller's values, which a function's nodes write in place of its outputs."""

    def find(self, name: str) -> Value | None:
        """Raises KeyError if nothing defines the name."""
        scope = self
        while name not in scope.values:
            if scope.parent is None:
                raise KeyError(name)
            scope = scope.parent
        value = scope.values[name]
        return value and self.frame.reach(value, scope.frame)

    def new_value(self, name: str) -> Value:
        return self.results.get(name) or Value(self.label(name), self.types.get(name))

    def label(self, name: str) -> str:
        if name in self.results:
            return self.results[name].name
        return self.context.prefix + shortened(name) if self.context.prefix else name


class Closure(NamedTuple):
    """A nested graph with the scope that it was written in, which a function call leaves behind."""

    graph: DraftGraph
    scope: Scope
