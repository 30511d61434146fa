"""Spreading calls that release the GIL over the host's cores, while a program is made."""

import os
from collections.abc import Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_parallel(call: Callable[[Item], Result], items: Sequence[Item], most: int) -> list[Result]:
    """On at most so many threads. The first failure is raised, and the calls behind it dropped."""
    threads = min(most, len(items), os.cpu_count() or 1)
    if threads < 2:
        return list(map(call, items))
    try:
        from concurrent.futures import ThreadPoolExecutor

        pool = ThreadPoolExecutor(threads, "epkit-cuda")
        results = pool.map(call, items)
    except RuntimeError:  # no thread can start, as after the main one has ended
        return list(map(call, items))
    with pool:
        return list(results)
