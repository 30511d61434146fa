"""Keeping Python's cycle collector out of planning."""

import contextlib
import gc
from collections.abc import Iterator

from epkit_api.system import at_fork

_MANY, _NEVER = 100_000, 2**30
_LARGE_PLAN = 10_000

_is_paused, _is_first, _agings_left = False, True, 8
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
    scans = gc.get_count()[1]
    try:
        yield
        if gc.get_count()[0] > _LARGE_PLAN or gc.get_count()[1] != scans:
            _age_survivors()
    finally:
        _restore_thresholds()


@contextlib.contextmanager
def first_unscanned() -> Iterator[None]:
    """For planning that is known to leave next to no garbage.

    The first plan of a process comes with most of epkit's modules, and a scan of both takes a
    twentieth of the start. So they age unscanned, and their garbage waits for a full collection.
    """
    global _is_first
    is_first, _is_first = _is_first and gc.isenabled(), False
    with paused_collection() if is_first else contextlib.nullcontext():
        yield
        if is_first:
            _age_all()


def _age_survivors() -> None:
    """Put a large plan among the old objects at once.

    On its way there it would set off a full collection: a quarter of a second beside PyTorch.
    This also restarts the count towards the next one, so a process does it only a few times.
    """
    global _agings_left
    if _agings_left > 0 and gc.isenabled():
        _agings_left -= 1
        gc.collect(0)
        _age_all()


def _age_all() -> None:
    if not gc.get_freeze_count():  # what the program has frozen must stay so
        gc.freeze()
        gc.unfreeze()


def _restore_thresholds() -> None:
    with contextlib.suppress(IndexError):  # none are saved, or another thread has taken them
        gc.set_threshold(*_saved_thresholds.pop())


def _resume() -> None:
    global _is_paused
    if _is_paused:
        _is_paused = False
        gc.enable()


# The thread that paused it is not in the child.
at_fork(after_in_child=_resume)
at_fork(after_in_child=_restore_thresholds)
