"""What onnxruntime-genai has and epkit lacks. A program may name it, and fails only on using it."""

from collections.abc import Callable
from typing import NoReturn, TypeVar

from epkit.alias.errors import translating
from epkit_api import Unsupported

Class = TypeVar("Class", bound=type)


def refuse(what: str) -> NoReturn:
    raise Unsupported(f"epkit stands in for onnxruntime_genai here, and does not support {what}")


class _Absent(type):
    @translating
    def __call__(cls, *_: object, **__: object) -> NoReturn:
        refuse(cls.__name__)

    @translating
    def __getattr__(cls, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        refuse(f"{cls.__name__}.{name}")


def absent(name: str) -> type:
    """A class, so that it can stand in an annotation."""
    return _Absent(name, (), {})


def without(methods: str) -> Callable[[Class], Class]:
    def decorate(owner: Class) -> Class:
        for name in methods.split():
            setattr(owner, name, absent(f"{owner.__name__}.{name}"))
        return owner

    return decorate
