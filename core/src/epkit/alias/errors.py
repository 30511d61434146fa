"""ONNX Runtime's exceptions.

It picks a class by the call that failed as much as by the failure. So each call here has a rule,
which gives an error of epkit's the further classes that ONNX Runtime would raise. It loses none.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

from epkit_api import errors
from epkit_api.errors import EpkitError


class InvalidArgument(EpkitError):
    """Wider than epkit's class of this name: it has operators that fail on their data too."""


class InvalidGraph(EpkitError):
    """An invalid model, or an operator that nobody knows."""


def _never_raised(name: str) -> type[EpkitError]:
    return type(name, (EpkitError,), {})


CLASSES: dict[str, type[EpkitError]] = {
    "EPFail": errors.ProviderError,
    "EngineError": errors.RunError,
    "Fail": EpkitError,
    "InvalidArgument": InvalidArgument,
    "InvalidGraph": InvalidGraph,
    "InvalidProtobuf": errors.NotAModel,
    "ModelLoadCanceled": errors.Cancelled,
    "NoModel": errors.NotAModel,
    "NoSuchFile": errors.MissingModel,
    "NotImplemented": errors.Unsupported,
    "RuntimeException": errors.RunError,
    **{
        name: _never_raised(name)
        for name in ("DeviceReset", "ModelLoaded", "ModelRequiresCompilation", "NotFound")
    },
}

Classes: TypeAlias = tuple[type, ...]
Rule: TypeAlias = dict[type[EpkitError], Classes]
"""The entry for an error's nearest class applies."""

_LOADING: Rule = {
    errors.MissingModel: (),
    errors.NotAModel: (InvalidArgument,),
    errors.InvalidModel: (InvalidGraph, InvalidArgument),
    errors.Unsupported: (InvalidGraph,),
    errors.InvalidArgument: (InvalidArgument, RuntimeError),
    errors.ProviderError: (RuntimeError,),
}
_COMPILING: Rule = _LOADING | {errors.MissingModel: (InvalidArgument,)}
_RUNNING: Rule = {
    errors.WrongType: (InvalidArgument, RuntimeError),
    errors.InvalidArgument: (InvalidArgument,),
    errors.InvalidModel: (InvalidArgument,),  # a body's fault shows only when it runs
    errors.RunError: (InvalidArgument,),
    errors.Cancelled: (),
    errors.OutOfMemory: (),
}
_ANY_OTHER_CALL: Rule = {
    errors.InvalidArgument: (InvalidArgument, RuntimeError),
    EpkitError: (RuntimeError,),
}
_RULES = {
    "InferenceSession.__init__": _LOADING,
    "InferenceSession.set_providers": _LOADING,
    "InferenceSession.run": _RUNNING,
    "InferenceSession.run_with_ort_values": _RUNNING,
    "ModelCompiler.__init__": _COMPILING,
    "ModelCompiler.compile_to_bytes": _COMPILING,
    "ModelCompiler.compile_to_file": _COMPILING,
}


@functools.cache
def translate_methods(owner: type) -> None:
    """In place, since the class must stay epkit's own."""
    for name, member in list(vars(owner).items()):
        if name.startswith("_") and name != "__init__":
            continue
        if isinstance(member, classmethod):
            setattr(owner, name, classmethod(translating(member.__func__)))
        elif inspect.isfunction(member):
            setattr(owner, name, translating(member))


def translating(call: Callable[..., Any]) -> Callable[..., Any]:
    rule = _RULES.get(call.__qualname__, _ANY_OTHER_CALL)

    @functools.wraps(call)
    def translated(*arguments: Any, **keywords: Any) -> Any:
        try:
            return call(*arguments, **keywords)
        except EpkitError as error:
            # Where calls nest, the outermost decides.
            own: type = getattr(error, "_own_class", type(error))
            further = next((rule[kind] for kind in own.__mro__ if kind in rule), ())
            error.__class__ = _joined(own, further)
            raise

    return translated


@functools.cache
def _joined(own: type, further: Classes) -> type[EpkitError]:
    further = tuple(kind for kind in further if not issubclass(own, kind))
    if not further:
        return own

    def reduce(error: EpkitError) -> tuple[object, ...]:
        return _unpickled, (own, further, error.args), vars(error)

    members = {"__module__": own.__module__, "_own_class": own, "__reduce__": reduce}
    return type(own.__name__, (own, *further), members)


def _unpickled(own: type, further: Classes, args: tuple[Any, ...]) -> EpkitError:
    return _joined(own, further)(*args)
