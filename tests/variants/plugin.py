"""A pytest plugin that gives each tensor memory of its own, and can run kernels in an emulator."""

import ctypes
import os
import weakref

import numpy as np

from epkit_api.toolkit.views import View
from epkit_cpu.plan import memory, slabs
from epkit_cpu.plan.program import StagePlan
from tests.variants import emulated

LIBC = ctypes.CDLL(None)


def pytest_configure():
    separate_buffers()
    if command := os.environ.get("EPKIT_TEST_EMULATOR"):
        emulated.install(
            command, os.environ["EPKIT_CPU_KERNELS"], os.environ["EPKIT_TEST_BEST_BUILD"]
        )


def separate_buffers():
    """In one arena, a kernel that overruns a tensor lands in another, and no sanitizer sees it."""
    plan = StagePlan.__init__

    def plan_without_arena(self, stage, *arguments, **options):
        for buffer in (buffer for step in stage.steps for buffer in step.buffers):
            if buffer.home == "arena":
                buffer.home = "object"
                stage.allocated.append(View.dense(buffer, np.dtype(np.uint8), (buffer.size,)))
        plan(self, stage, *arguments, **options)

    StagePlan.__init__ = plan_without_arena
    memory._aligned_bytes = exact_block
    slabs.Slabs.empty = staticmethod(memory.aligned_empty)


def exact_block(size):
    """Aligned as kernels expect, and with no slack that would hide an overrun."""
    address = ctypes.c_void_p()
    if LIBC.posix_memalign(ctypes.byref(address), ctypes.c_size_t(64), ctypes.c_size_t(size or 1)):
        raise MemoryError
    block = (ctypes.c_uint8 * size).from_address(address.value)
    weakref.finalize(block, LIBC.free, address)
    return np.frombuffer(block, np.uint8)
