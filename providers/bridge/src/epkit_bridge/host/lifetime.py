"""Releasing a plugin's objects when ours die."""

import threading
import weakref
from collections.abc import Callable

from epkit_bridge.host.dispatch import is_serving


def release_with(owner: object, release: Callable[[], object], *needed: object) -> None:
    """Call `release` once `owner` has died. `needed` is kept alive until then.

    This releases nothing at exit, when another thread may still be running it.
    """
    weakref.finalize(owner, _release, release, needed).atexit = False


def _release(release: Callable[[], object], needed: object) -> None:
    if is_serving():
        # The collector has struck inside a call from a plugin, which may hold the lock it needs.
        threading.Thread(target=_release, args=(release, needed)).start()
    else:
        release()
