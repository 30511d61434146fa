"""A line on the terminal while a provider takes long to compile."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator

_QUIET_SECONDS = 2.0


@contextlib.contextmanager
def showing_progress(what: str) -> Iterator[None]:
    stream = sys.stderr
    if stream is None or not stream.isatty():
        yield
        return
    start, done = time.monotonic(), threading.Event()

    def tick() -> None:
        if done.wait(_QUIET_SECONDS):
            return
        line = ""
        while not done.is_set():
            line = f"epkit: {what}, {time.monotonic() - start:.0f} s"
            print(f"\r{line}", end="", file=stream, flush=True)
            done.wait(1)
        # Windows' older console knows no escape that erases.
        print(f"\r{' ' * len(line)}\r", end="", file=stream, flush=True)

    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield
    finally:
        done.set()
        ticker.join()
