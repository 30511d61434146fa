"""A worker that does whatever the tests name."""

import ctypes
import os
import subprocess
import sys
import threading
from pathlib import Path

from epkit_api.toolkit.worker import serve


def hang(call, marker=None):
    """In native code, with the GIL held, so that no Python thread can come to the rescue."""
    if marker:
        Path(marker).touch()
    while True:
        if sys.platform == "win32":
            ctypes.PyDLL("kernel32").Sleep(60_000)
        else:
            ctypes.PyDLL(None).sleep(60)


def wait_for_cancel(call, marker):
    event = threading.Event()
    call.on_cancel(event.set)
    Path(marker).touch()
    event.wait()


def start_child(call):
    return subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(600)"]).pid


def store(call, key):
    call.objects[key] = object()
    return sorted(call.objects)


ACTIONS = {
    "echo": lambda call, item: item,
    "modules": lambda call: list(sys.modules),
    "crash": lambda call: ctypes.c_int.from_address(8).value,
    "exit": lambda call: sys.exit(7),
    "divide": lambda call: 1 / 0,
    "unsendable": lambda call: {1, 2},
    "ask": lambda call, question: call.ask(question),
    "pid": lambda call: os.getpid(),
    **{action.__name__: action for action in (hang, wait_for_cancel, start_child, store)},
}

if __name__ == "__main__":
    serve(lambda request, call: ACTIONS[request[0]](call, *request[1:]))
