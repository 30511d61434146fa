"""Short-lived helpers of a thread that is making a session."""

import threading
from collections.abc import Callable

from epkit_cpu.native.system import current_processor, stay_off


def start_helper(work: Callable[[], object]) -> threading.Thread | None:
    """None if the system allows no more threads."""
    taken = current_processor()

    def help_out() -> None:
        stay_off(taken)  # the system may otherwise leave both threads on one core
        work()

    thread = threading.Thread(target=help_out, name="epkit")
    try:
        thread.start()
    except RuntimeError:
        return None
    return thread
