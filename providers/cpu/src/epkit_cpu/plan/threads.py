"""Short-lived helpers of a thread that is making a session."""

import threading
from collections.abc import Callable

from epkit_cpu.native.system import off_this_core


def start_helper(work: Callable[[], object]) -> threading.Thread | None:
    """None if the system allows no more threads."""
    thread = threading.Thread(target=off_this_core(work), name="epkit")
    try:
        thread.start()
    except RuntimeError:
        return None
    return thread
