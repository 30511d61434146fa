"""All that the provider asks of the operating system."""

import contextlib
import ctypes
import functools
import math
import mmap
import os
from collections.abc import Iterator
from pathlib import Path

LIBRARY_SUFFIX = ".so"
HUGE_PAGE = 2**21


def prefer_huge_pages(memory: mmap.mmap, length: int) -> None:
    with contextlib.suppress(AttributeError, OSError):  # not every system has them
        memory.madvise(mmap.MADV_HUGEPAGE, 0, length)


def give_back_pages(memory: mmap.mmap, start: int) -> None:
    memory.madvise(mmap.MADV_DONTNEED, start)


def current_processor() -> int:
    """Where this thread runs just now, or -1."""
    library = ctypes.CDLL(None)
    return int(library.sched_getcpu()) if hasattr(library, "sched_getcpu") else -1


def stay_off(processor: int) -> None:
    """Keep this thread to the others that it may use, if there are any."""
    with contextlib.suppress(AttributeError, OSError):
        os.sched_setaffinity(0, os.sched_getaffinity(0) - {processor})


def usable_cores() -> int:
    """How many threads can run at once, given the affinity, shared cores and the cgroup's quota."""
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    return _cores(frozenset(os.sched_getaffinity(0)))


@functools.cache
def _cores(processors: frozenset[int]) -> int:
    return count_cores(processors, Path("/"))


def count_cores(processors: frozenset[int], root: Path) -> int:
    # Two hardware threads of one core share its multipliers, so they count once.
    topology = root / "sys/devices/system/cpu"
    cores = {_read(topology / f"cpu{n}/topology/thread_siblings_list") or n for n in processors}
    return max(1, min([len(cores), *(math.ceil(quota) for quota in _quotas(root))]))


def _quotas(root: Path) -> Iterator[float]:
    """The limit, in cores, of the process's cgroup and of each above it."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        group = Path(name.lstrip("/"))
        for folder in (root / "sys/fs/cgroup" / controllers / g for g in (group, *group.parents)):
            files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
            words = " ".join(_read(folder / file) for file in files).split()
            if len(words) == 2 and words[0].isdecimal():
                yield int(words[0]) / int(words[1])


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
