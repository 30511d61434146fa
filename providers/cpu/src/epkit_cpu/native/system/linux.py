"""Linux."""

import contextlib
import ctypes
import functools
import math
import mmap
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

assert sys.platform == "linux"

LIBRARY_SUFFIX = ".so"


def prefer_huge_pages(memory: mmap.mmap, length: int) -> None:
    with contextlib.suppress(AttributeError, OSError):  # not every build or kernel has them
        memory.madvise(mmap.MADV_HUGEPAGE, 0, length)


def give_back_pages(memory: mmap.mmap, start: int) -> None:
    memory.madvise(mmap.MADV_DONTNEED, start)


def off_this_core(work: Callable[[], object]) -> Callable[[], object]:
    """The system may otherwise leave both threads on one."""
    taken = ctypes.CDLL(None).sched_getcpu()

    def elsewhere() -> None:
        with contextlib.suppress(OSError):  # there is no other
            os.sched_setaffinity(0, os.sched_getaffinity(0) - {taken})
        work()

    return elsewhere


def usable_cores() -> int:
    """Within the affinity, and the cgroup's quota."""
    return _cores(frozenset(os.sched_getaffinity(0)))


@functools.cache
def _cores(processors: frozenset[int]) -> int:
    return count_cores(processors, Path("/"))


def count_cores(processors: frozenset[int], root: Path) -> int:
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
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
