"""Dataclasses that are cheap to define.

The standard decorator compiles up to six methods for each class, at every start: 20 ms for those
that a session imports. These compile only `__init__`, when it is first used. They are dataclasses
in every other way, but take no `InitVar`.
"""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import MISSING, FrozenInstanceError, field, fields
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar, dataclass_transform

Class = TypeVar("Class")

_FROM_FACTORY = object()


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
def record(kind: type[Class]) -> type[Class]:
    """Instances compare by identity. Only the type checker keeps them from being changed."""
    return _made(kind, eq=False)  # type: ignore[no-any-return]


if TYPE_CHECKING:
    from dataclasses import dataclass as dataclass
else:

    def dataclass(kind=None, /, **options):
        return functools.partial(_made, **options) if kind is None else _made(kind, **options)


def _made(
    kind: Any, *, eq: bool = True, repr: bool = True, frozen: bool = False, **layout: bool
) -> Any:
    kind.__doc__ = kind.__doc__ or kind.__name__  # or dataclass would work out a signature for it
    if frozen and dataclasses.is_dataclass(kind):  # it must be as frozen as its base
        layout["frozen"] = True
    kind = dataclasses.dataclass(kind, init=False, repr=False, eq=False, **layout)
    kind.__dataclass_params__.frozen = frozen  # which a user's subclass is held to
    methods: dict[str, Any] = {"__init__": _Initializer(kind, frozen)}
    if repr:
        methods["__repr__"] = _described
    if eq:
        methods |= _comparing([each.name for each in fields(kind) if each.compare], frozen)
    if frozen:
        methods |= _freezing(kind)
    for name in methods.keys() - vars(kind).keys():
        setattr(kind, name, methods[name])
    return kind


class _Initializer:
    """Puts the real `__init__` in its own place when that is first looked up."""

    def __init__(self, kind: Any, frozen: bool) -> None:
        self._kind, self._frozen = kind, frozen

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        self._kind.__init__ = function = _compiled_initializer(self._kind, self._frozen)
        return function.__get__(instance, owner)


def _compiled_initializer(kind: Any, frozen: bool) -> Callable[..., None]:
    scope: dict[str, Any] = {"_unset": _FROM_FACTORY, "_set": object.__setattr__}
    positional, keywords, lines = ["self"], list[str](), []
    for each in fields(kind):
        name = parameter = value = each.name
        if each.default_factory is not MISSING:
            scope[f"_new_{name}"], parameter = each.default_factory, f"{name}=_unset"
            value = f"_new_{name}()" + f" if {name} is _unset else {name}" * each.init
        elif each.default is not MISSING:
            scope[f"_default_{name}"], parameter = each.default, f"{name}=_default_{name}"
            value = name if each.init else f"_default_{name}"
        elif not each.init:
            continue
        if each.init:
            (keywords if each.kw_only else positional).append(parameter)
        if not frozen:
            lines.append(f"self.{name} = {value}")
        elif "__slots__" in vars(kind):  # twice as fast as `_set`
            scope[f"_set_{name}"] = getattr(kind, name).__set__
            lines.append(f"_set_{name}(self, {value})")
        else:
            lines.append(f"_set(self, '{name}', {value})")
    lines.append("self.__post_init__()" if hasattr(kind, "__post_init__") else "pass")
    parameters = ", ".join([*positional, *["*"] * bool(keywords), *keywords])
    exec(f"def __init__({parameters}): {'; '.join(lines)}", scope)
    function: Callable[..., None] = scope["__init__"]
    function.__qualname__ = f"{kind.__qualname__}.__init__"
    function.__annotations__ = {each.name: each.type for each in fields(kind) if each.init}
    return function


def _described(item: Any) -> str:
    members = ", ".join(f"{f.name}={getattr(item, f.name)!r}" for f in fields(item) if f.repr)
    return f"{type(item).__qualname__}({members})"


def _comparing(names: list[str], frozen: bool) -> dict[str, Any]:
    key = attrgetter(*names)

    def equal(self: object, other: object) -> Any:
        return key(self) == key(other) if other.__class__ is self.__class__ else NotImplemented

    return {"__eq__": equal, "__hash__": (lambda self: hash(key(self))) if frozen else None}


def _freezing(kind: Any) -> dict[str, Any]:
    def guard(change: Callable[..., None]) -> Callable[..., None]:
        def guarded(self: Any, name: str, *value: object) -> None:
            if type(self) is kind or name in kind.__dataclass_fields__:
                raise FrozenInstanceError(f"cannot change the field {name!r}")
            change(self, name, *value)

        return guarded

    methods = {"__setattr__": guard(object.__setattr__), "__delattr__": guard(object.__delattr__)}
    return {**methods, "__setstate__": _restore} if "__slots__" in vars(kind) else methods


def _restore(item: object, state: tuple[None, dict[str, object]]) -> None:
    for name, value in state[1].items():
        object.__setattr__(item, name, value)
