"""Statuses, and the exceptions that they become."""

import threading

from epkit_api import EpkitError, ProviderError
from epkit_bridge.abi import CData
from epkit_bridge.host.handles import Handle, resolved

_faults = threading.local()


class Status(Handle):
    def __init__(self, code: int, message: str) -> None:
        super().__init__()
        self.code, self.message = code, message


def note_fault(error: BaseException) -> None:
    """An entry broke. A plugin might ignore that and carry on, but `check` does not."""
    vars(_faults).setdefault("first", error)


def check(status: CData, doing: str, error: type[EpkitError] = ProviderError) -> None:
    """Raise if a call into a plugin failed."""
    failure = resolved(status, Status) if status else None
    if failure:
        failure.release()
    if fault := vars(_faults).pop("first", None):
        raise fault
    if failure:
        raise error(f"{doing}: {failure.message.strip()}")
