"""A worker's failures as epkit's errors. The transport cannot import those itself."""

import contextlib
from collections.abc import Iterator

from epkit_api import errors
from epkit_api.errors import Cancelled, EpkitError, ProviderError, ProviderUnavailable
from epkit_api.toolkit.worker import CallCancelled, RemoteError, WorkerLost

_OWN = {
    f"{errors.__name__}.{name}": kind
    for name, kind in vars(errors).items()
    if isinstance(kind, type) and issubclass(kind, EpkitError)
} | {"builtins.MemoryError": errors.OutOfMemory}


@contextlib.contextmanager
def blaming_worker(provider: str, doing: str) -> Iterator[None]:
    """An epkit error of the worker's keeps its class. Any other failure names the provider."""
    try:
        yield
    except WorkerLost as error:
        raise ProviderError(
            f"{provider}'s process {error} while {doing}. The next use starts it afresh"
        ) from error
    except CallCancelled:
        raise Cancelled("the run was stopped, because RunOptions.terminate is set") from None
    except RemoteError as error:
        error.add_note(f"In the worker:\n{error.trace}")
        kind = next((_OWN[name] for name in error.classes if name in _OWN), None)
        if kind is None:
            raise ProviderError(f"{provider} failed while {doing}: {error}") from error
        if kind is ProviderUnavailable:
            raise ProviderUnavailable(*error.arguments[:2]) from error
        raise kind(error.text) from error
