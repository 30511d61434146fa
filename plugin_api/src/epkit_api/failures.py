"""Naming a failure for what it is: a machine that runs short is nobody's fault."""

import errno
import sys
import warnings

from epkit_api.errors import EpkitError, OutOfMemory, ProviderError

_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)


def is_shortage(error: BaseException) -> bool:
    """Whether memory or file descriptors ran out, so that a later try may succeed."""
    return isinstance(error, MemoryError) or (
        isinstance(error, OSError) and error.errno in _SHORTAGES
    )


def out_of_memory(error: Exception, what: str = "") -> OutOfMemory:
    return OutOfMemory(": ".join(filter(None, [what, "not enough memory", str(error)])))


def blamed(error: Exception, what: str, kind: type[EpkitError] = ProviderError) -> Exception:
    """What to raise in place of an error that is not epkit's. `what` says who failed, and where."""
    if isinstance(error, MemoryError):
        return out_of_memory(error, what)
    if isinstance(error, OSError) and is_shortage(error):
        return OSError(error.errno, f"{what}: {error.strerror}", error.filename)
    return kind(f"{what}: {type(error).__name__}: {error}")


def warn_caller(message: str) -> None:
    """A RuntimeWarning at the line that called into epkit, however deep this is."""
    frame, level = sys._getframe(), 1
    while frame.f_back and _is_inside(frame.f_globals.get("__name__") or ""):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RuntimeWarning, stacklevel=level)


def _is_inside(module: str) -> bool:
    """contextlib's decorators stand between some of epkit's frames."""
    return module == "contextlib" or module.partition(".")[0].partition("_")[0] == "epkit"
