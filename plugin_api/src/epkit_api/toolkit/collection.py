"""Keeping Python's cycle collector out of planning."""

import contextlib
import gc
import os
from collections.abc import Iterator

_is_paused = False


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


def _resume() -> None:
    global _is_paused
    if _is_paused:
        _is_paused = False
        gc.enable()


# The thread that paused it is not in the child.
os.register_at_fork(after_in_child=_resume)
