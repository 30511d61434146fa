"""Looking at this process and at others."""

import contextlib
import os
import sys
import time

import psutil

CRASH = "died of exception 0xC0000005" if sys.platform == "win32" else "died of SIGSEGV"
"""What a worker is said to have done, once it has read an address that is not there."""

_MOST_DESCRIPTORS = 1024


def is_alive(pid):
    try:
        return psutil.Process(pid).status() not in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD)
    except psutil.NoSuchProcess:
        return False


def descriptors():
    """Those that this process has open, each with its status."""
    found = {}
    for descriptor in range(_MOST_DESCRIPTORS):
        with contextlib.suppress(OSError):
            found[descriptor] = os.fstat(descriptor)
    return found


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
