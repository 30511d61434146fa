"""Keeping Python's cycle collector out of planning."""

import contextlib
import gc
import os
from collections.abc import Iterator

_MANY, _NEVER = 100_000, 2**30

_is_paused = False
_saved_thresholds: list[tuple[int, int, int]] = []


@contextlib.contextmanager
def paused_collection() -> Iterator[None]:
    """For work that makes many objects and no garbage, which rescanning slows by a fifth."""
    global _is_paused
    if not gc.isenabled():
        yield
        return
    _is_paused = True
    gc.disable()
    try:
        yield
    finally:
        _resume()


@contextlib.contextmanager
def young_collection() -> Iterator[None]:
    """For work that may make garbage too: new objects are scanned, but seldom, and only once."""
    young, middle, old = gc.get_threshold()
    if old == _NEVER:
        yield
        return
    _saved_thresholds.append((young, middle, old))
    gc.set_threshold(young and max(young, _MANY), middle, _NEVER)
    try:
        yield
    finally:
        _restore_thresholds()


def _restore_thresholds() -> None:
    with contextlib.suppress(IndexError):  # none are saved, or another thread has taken them
        gc.set_threshold(*_saved_thresholds.pop())


def _resume() -> None:
    global _is_paused
    if _is_paused:
        _is_paused = False
        gc.enable()


# The thread that paused it is not in the child.
os.register_at_fork(after_in_child=_resume)
os.register_at_fork(after_in_child=_restore_thresholds)
