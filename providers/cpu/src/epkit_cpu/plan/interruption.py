"""Letting Ctrl-C stop a single step that takes long.

Python handles signals on the main thread, and only once C has returned to it. So such a step runs
on another thread while the main one waits.
"""

import threading
from collections.abc import Callable
from typing import TypeVar

from epkit_api import RunContext

LONG_STEP_OPERATIONS = 2**33
"""About a tenth of a second on two cores, beside which starting a thread costs nothing."""

_POLL_SECONDS = 0.01

Objects = TypeVar("Objects")


def run_interruptibly(
    run: Callable[[Objects, RunContext], None], objects: Objects, context: RunContext
) -> None:
    if threading.current_thread() is not threading.main_thread():
        run(objects, context)
        return
    context.cancel.raise_if_set()
    own, done = RunContext(profiler=context.profiler), threading.Event()
    errors: list[Exception] = []

    def work() -> None:
        try:
            run(objects, own)
        except Exception as error:
            errors.append(error)
        finally:
            done.set()

    thread = threading.Thread(target=work, name="epkit")
    try:
        thread.start()
        while not done.wait(_POLL_SECONDS):
            context.cancel.raise_if_set()
    except BaseException:
        own.cancel.is_set = True
        if thread.ident is not None:
            done.wait()  # it must have left the arena before another run takes that
        errors.clear()  # or their frames would hold the arena, in a cycle
        raise
    if errors:
        raise errors.pop()
