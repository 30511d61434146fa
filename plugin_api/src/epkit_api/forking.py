"""Keeping a forked child from waiting for threads that only its parent has."""

import importlib
import sys
import threading
import weakref
from typing import Any, TypeVar

from epkit_api.system import at_fork

AnyLock = TypeVar("AnyLock")

_locks: weakref.WeakSet[Any] = weakref.WeakSet()


def fork_safe(lock: AnyLock) -> AnyLock:
    """The same Lock or RLock, which a forked child finds free whoever held it.

    The child may see the holder's work half done, so each step of that must leave a usable state.
    """
    _locks.add(lock)
    return lock


def _free_locks() -> None:
    for lock in _locks:
        lock._at_fork_reinit()


def _abandon_imports() -> None:
    """Treat the imports that other threads had under way as failed, so that they start again.

    Modules load when a model needs them, and Python leaves each one's lock held in the child.
    """
    locks = vars(importlib)["_bootstrap"]._module_locks
    for name, reference in list(locks.items()):
        lock = reference()
        if lock is not None and lock.owner != threading.get_ident():
            del locks[name]
            spec = getattr(sys.modules.get(name), "__spec__", None)
            if getattr(spec, "_initializing", False):
                del sys.modules[name]


at_fork(after_in_child=_free_locks)
at_fork(after_in_child=_abandon_imports)
