"""Constants in the form that a device reads. Each is made once, and shared while it is in use."""

import threading
import weakref
from collections.abc import Callable, Hashable
from typing import TypeVar, cast

import numpy as np

from epkit_api.forking import fork_safe

Packed = TypeVar("Packed")

_in_use: weakref.WeakValueDictionary[Hashable, object] = weakref.WeakValueDictionary()
_lock = fork_safe(threading.RLock())


def is_shared(key: Hashable) -> bool:
    """Whether some session holds what was made for the key, just now."""
    return key in _in_use


def shared(key: Hashable, make: Callable[[], Packed]) -> Packed:
    """What `make` gives, or gave to any session that still holds it. An array turns read-only.

    `key` must say all that the result depends on: the provider and its memory, the form, and the
    constants' own keys. The result must be complete when `make` returns, and take weak references.
    """
    found = _in_use.get(key)
    if found is None:
        made = make()  # outside the lock, since packing is slow; the loser of a race is dropped
        if isinstance(made, np.ndarray):
            made.flags.writeable = False
        with _lock:
            found = _in_use.setdefault(key, made)
    return cast(Packed, found)
