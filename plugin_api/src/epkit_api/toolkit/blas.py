"""Calling numpy's BLAS library within a session's number of threads, and never across a fork.

Most such libraries have one count for the process. It is the least that any running operator asks
for, and goes back to the user's own when the last of them ends.
"""

import threading
import time
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from epkit_api.graph import Array, Node
from epkit_api.system import at_fork

if TYPE_CHECKING:
    from epkit_api.inference.folding import Evaluate

_POLL_SECONDS = 0.001


class _Limit:
    def __init__(self, threads: int) -> None:
        self.threads, self.is_applied = threads, False


class _Pool:
    """One library's count, in the process or in one thread."""

    def __init__(self, library: Any) -> None:
        self._library = library
        self._users_count = self._count = 0
        self.limits: dict[_Limit, int] = {}
        """Each limit in force, with its thread."""

    def adjust(self) -> None:
        count = self._library.get_num_threads()
        if count != self._count:  # the user has set it since
            self._users_count = count
        self._count = min([self._users_count, *(limit.threads for limit in self.limits)])
        if self._count != count:
            # A newer threadpoolctl heeds only the first thread that asks, until it forgets that.
            forget = getattr(self._library, "clear_controlling_thread", lambda force: None)
            forget(force=True)
            self._library.set_num_threads(self._count)
            forget(force=False)


_current: ContextVar[_Limit | None] = ContextVar("blas_limit", default=None)
_lock = threading.RLock()
_libraries: list[Any] | None = None
_pools: dict[tuple[Any, int | None], _Pool] = {}
_inside: set[int] = set()
"""The threads that are in the library."""


def with_thread_limit(evaluate: "Evaluate", threads: int) -> "Evaluate":
    """`evaluate`, within which `apply_thread_limit` takes effect. 0 is no limit."""
    if not threads:
        return evaluate

    def limited(node: Node, inputs: Sequence[Any]) -> Sequence[Any]:
        limit = _Limit(threads)
        token = _current.set(limit)
        try:
            return evaluate(node, inputs)
        finally:
            _current.reset(token)
            if limit.is_applied:
                _lift([limit])

    return limited


def call_blas(function: Callable[..., Array], *arrays: Array) -> Array:
    """For a numpy function that the library may spread over its threads."""
    apply_thread_limit()
    thread = threading.get_ident()
    try:
        with _lock:
            _inside.add(thread)
        return function(*arrays)
    finally:
        _inside.discard(thread)


def apply_thread_limit() -> None:
    """It lasts until the operator ends. Only now is the library looked for."""
    global _libraries
    limit = _current.get()
    if limit is None or limit.is_applied:
        return
    from threadpoolctl import ThreadpoolController

    limit.is_applied, thread = True, threading.get_ident()
    with _lock:
        if _libraries is None:
            _libraries = ThreadpoolController().select(user_api="blas").lib_controllers
        for library in _libraries:
            key = library, thread if _counts_by_thread(library) else None
            pool = _pools.setdefault(key, _Pool(library))
            pool.limits[limit] = thread
            pool.adjust()


def _counts_by_thread(library: Any) -> bool:
    kind = library.internal_api
    return bool(kind == "mkl" or (kind == "openblas" and library.threading_layer == "openmp"))


def _lift(limits: Sequence[_Limit]) -> None:
    with _lock:
        for key, pool in list(_pools.items()):
            lifted = [pool.limits.pop(limit) for limit in limits if limit in pool.limits]
            if lifted and key[1] in (None, threading.get_ident()):
                pool.adjust()
            if not pool.limits:
                del _pools[key]


def _before_fork() -> None:
    """OpenBLAS stops its threads at a fork, and hangs the parent if they are at work."""
    _lock.acquire()  # which also keeps other threads out of threadpoolctl's own locks
    while _inside - {threading.get_ident()}:
        time.sleep(_POLL_SECONDS)


def _after_fork() -> None:
    """The other threads are gone, and would never lift theirs."""
    _lock.release()
    held = [pair for pool in _pools.values() for pair in pool.limits.items()]
    _lift([limit for limit, thread in held if thread != threading.get_ident()])


at_fork(before=_before_fork, after_in_parent=_lock.release, after_in_child=_after_fork)
