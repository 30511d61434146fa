"""Kernels of another architecture: each call's table and tensors go to kernel_server.c and back.

Only the kernels are emulated, so the tests run at nearly their usual speed.
"""

import shlex
import struct
import subprocess
import threading
from pathlib import Path

import numpy as np

from epkit_cpu.native import library
from epkit_cpu.native.library import ffi
from epkit_cpu.plan.memory import address_of
from epkit_cpu.plan.native_stretch import NativeStretch
from epkit_cpu.plan.small_runs import Route

LOOK_UP, BUILD_INFO, SUPPORTS, RUN = range(4)


class Server:
    """Stands in for the loaded library. The host's own gives the types and the enumerators."""

    def __init__(self, command, host):
        self._process = subprocess.Popen(
            shlex.split(command), stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._host, self._lock = host, threading.Lock()

    def __getattr__(self, name):
        return getattr(self._host, name)

    def epkit_build_info(self):
        info = ffi.new("BuildInfo *")
        self._send(BUILD_INFO)
        self._receive(ffi.buffer(info))
        return info

    def ask(self, request, name):
        answer = bytearray(8)
        with self._lock:
            self._send(request, name.encode() + b"\0")
            self._receive(answer)
        return struct.unpack("q", answer)[0]

    def run(self, table, regions, threads, times, progress):
        """`regions` are the bases from 1 on. Those that can be written come back."""
        plain = [region.reshape(-1).view(np.uint8) for region in regions]
        with self._lock:
            self._send(RUN, table, struct.pack("qq", threads, len(plain)), times, *plain)
            self._receive(ffi.buffer(progress))
            self._receive(times)
            for region in plain:
                returned = np.empty_like(region)
                self._receive(returned)
                if not np.array_equal(returned, region):
                    region[:] = returned

    def _send(self, request, *blocks):
        self._process.stdin.write(struct.pack("q", request))
        for block in map(memoryview, blocks):
            self._process.stdin.write(struct.pack("q", block.nbytes) + block.tobytes())
        self._process.stdin.flush()

    def _receive(self, target):
        size = memoryview(target).nbytes
        assert not size or self._process.stdout.readinto(target) == size, "the kernel crashed"


def install(command, path, best_build):
    server = Server(command, library.load_library("baseline").c)
    supported = [name for name in ("dotprod", "baseline") if server.ask(SUPPORTS, name)]
    assert supported[0] == best_build, f"this processor would get {supported[0]}"

    class Loader:
        def __getattr__(self, name):
            return getattr(ffi, name)

        def dlopen(self, name):
            return server if Path(name) == Path(path) else ffi.dlopen(name)

    library.ffi = Loader()
    local = NativeStretch.bind
    NativeStretch.bind = lambda self, *bound: (
        _bind if self._machine.library.c is server else local
    )(self, *bound)
    NativeStretch.bind_loop = lambda *_: None  # each trip must go through the server
    Route.may_serve = lambda *_: False  # and so must each small run


def _bind(stretch, numbers, offsets):
    """`NativeStretch.bind`, with the server's addresses for kernels, and bases for constants."""
    server, table = stretch._machine.library.c, stretch.table(numbers, offsets)
    constants, bases, start = [], [], 0
    for step in stretch._steps:
        table[start] = server.ask(LOOK_UP, f"epkit_{step.kernel}")
        for position, view in step.words.views:
            bases.append(start + position)
            if view.buffer.array is not None:
                constants.append(view.buffer.array)
                table[start + position] = len(stretch.bases) + len(constants)
                table[start + position + 1] -= address_of(view.buffer.array)
        start += len(step.words.numbers)

    def run(objects, context):
        progress, times = ffi.new("Progress *"), np.zeros(2 * len(stretch._steps), np.int64)
        regions = [*(objects[source] for source in stretch.bases), *constants]
        regions = [np.frombuffer(r, np.uint8) if isinstance(r, bytes) else r for r in regions]
        # An output that lies on its input must do so in the server too.
        first, words = {}, table.copy()
        numbers_sent = [0]
        for number, region in enumerate(regions, 1):
            numbers_sent.append(first.setdefault((address_of(region), region.nbytes), number))
        words[bases] = np.array(numbers_sent)[table[bases]]
        sent = [r if numbers_sent[n] == n else np.empty(0) for n, r in enumerate(regions, 1)]
        server.run(words, sent, stretch._machine.threads, times, progress)
        if progress.status:
            raise stretch.fault(progress, objects)
        if context.profiler:
            stretch._report(context, times.tolist(), numbers)

    return run
