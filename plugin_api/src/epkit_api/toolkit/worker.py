"""Calls into a worker process, which may crash or hang without harm to its caller.

    worker = Worker(python, "server.py")      # server.py calls serve(handler)
    with worker.turn() as process:
        reply = process.call({"x": array}, timeout=60)

A message is made of None, numbers, strs, bytes, arrays, lists, tuples and dicts. It crosses in
shared memory that has no name, and nothing is unpickled. The worker loads this file by its path,
so its interpreter needs numpy 1.26 and no part of epkit. Keep it so. POSIX only.
"""

from __future__ import annotations

import collections
import contextlib
import faulthandler
import fcntl
import itertools
import json
import math
import os
import select
import signal
import struct
import subprocess
import sys
import tempfile
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NoReturn

import numpy as np

GRACE_SECONDS = 1.0
"""How long a worker has to give up a cancelled call, before it is killed."""
_TICK_SECONDS = 0.02
_KEPT_BYTES = 16 << 20
_BELL = struct.Struct("<BQQ")
"""Announces a message: its kind, and the offset and length of its description."""
_SERIAL = struct.Struct("<Q")
_REQUEST, _REPLY, _FAILURE, _QUESTION = range(4)
_BOOTSTRAP = """
import sys
sys.path[:] = filter(None, sys.path)
import importlib.util, runpy
spec = importlib.util.spec_from_file_location(sys.argv[1], sys.argv[2])
sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
spec.loader.exec_module(module)
runpy.run_path(sys.argv[3], run_name="__main__")
"""


class WorkerLost(Exception):
    """The process did not start, died, or was killed for silence. The next turn gets another."""


class CallCancelled(Exception):
    """The caller's `cancelled` said to stop."""


class RemoteError(Exception):
    """The handler raised. The process goes on."""

    def __init__(self, classes: list[str], text: str, arguments: list[str], trace: str) -> None:
        super().__init__(classes, text, arguments, trace)
        self.classes = classes
        """The exception's class and its bases, each as `module.name`."""
        self.text, self.arguments, self.trace = text, arguments, trace

    def __str__(self) -> str:
        return f"{self.classes[0].rpartition('.')[2]}: {self.text}"


# Messages


class _Channel:
    """One end of the conversation. The ends take turns, so one region serves both directions."""

    def __init__(self, region: int, incoming: int, outgoing: int) -> None:
        self._region, self.incoming, self._outgoing = region, incoming, outgoing
        self.used = 0
        """How much of the region the last exchange took."""

    def pack(self, kind: int, message: object) -> bytes:
        """Write the message, and return the bell that announces it."""
        self.used = 0
        text = json.dumps(self._encoded(message)).encode()
        return _BELL.pack(kind, self._put(text), len(text))

    def ring(self, bell: bytes) -> None:
        os.write(self._outgoing, bell)

    def receive(self) -> tuple[int, Any]:
        bell = os.read(self.incoming, _BELL.size)
        if len(bell) != _BELL.size:
            raise EOFError
        kind, offset, length = _BELL.unpack(bell)
        return kind, self._decoded(json.loads(self._get(bytearray(length), offset)))

    def trim(self, needed: int) -> None:
        """Give back what an earlier, far larger message took."""
        if os.fstat(self._region).st_size > max(_KEPT_BYTES, 4 * needed):
            os.ftruncate(self._region, 0)

    def _encoded(self, item: object) -> object:
        if isinstance(item, np.ndarray | np.generic):
            array = np.asarray(item)
            if array.dtype.hasobject:
                return {"objects": [array.shape, self._encoded(array.ravel().tolist())]}
            # Types from outside numpy, such as bfloat16, have no code of their own.
            dtype = array.dtype.name if array.dtype.isbuiltin == 2 else array.dtype.str
            offset = self._put(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
            return {"array" if item is array else "scalar": [array.shape, dtype, offset]}
        if item is None or isinstance(item, int | float | str):
            return item
        if isinstance(item, list):
            return [self._encoded(element) for element in item]
        if isinstance(item, tuple):
            return {"tuple": [self._encoded(element) for element in item]}
        if isinstance(item, Mapping):
            return {"dict": [self._encoded(list(pair)) for pair in item.items()]}
        if isinstance(item, bytes | bytearray | memoryview):
            return {"bytes": [memoryview(item).nbytes, self._put(item)]}
        raise TypeError(f"a {type(item).__name__} cannot be sent to another process")

    def _decoded(self, item: Any) -> Any:
        if isinstance(item, list):
            return [self._decoded(element) for element in item]
        if not isinstance(item, dict):
            return item
        [(tag, parts)] = item.items()
        if tag in ("tuple", "dict"):
            return (tuple if tag == "tuple" else dict)(self._decoded(parts))
        if tag == "bytes":
            return bytes(self._get(bytearray(parts[0]), parts[1]))
        if tag == "objects":
            array = np.empty(parts[0], object)
            array.reshape(-1)[:] = self._decoded(parts[1])
            return array
        array = np.empty(parts[0], parts[1])
        if array.dtype.hasobject:
            raise ValueError("raw bytes cannot be objects")
        self._get(array.reshape(-1).view(np.uint8).data, parts[2])
        return array if tag == "array" else array[()]

    # The region is read and written, not mapped: so running out of memory is an error and no
    # SIGBUS, and no array can point into memory that the other end goes on to change.

    def _put(self, data: bytes | bytearray | memoryview) -> int:
        start, rest = self.used, memoryview(data).cast("B")
        while rest:
            written = os.pwrite(self._region, rest, self.used)
            self.used, rest = self.used + written, rest[written:]
        return start

    def _get(self, target: Any, offset: int) -> Any:
        rest = memoryview(target)
        while rest:
            count = os.preadv(self._region, [rest], offset)
            if not count:
                raise EOFError
            offset, rest = offset + count, rest[count:]
        self.used = max(self.used, offset)
        return target


def _failure(error: BaseException) -> list[object]:
    classes = [f"{base.__module__}.{base.__name__}" for base in type(error).__mro__]
    trace = "".join(traceback.format_exception(error))
    return [classes, str(error), list(map(str, error.args)), trace]


# The caller's side


class Handle:
    """Stands for an entry of the worker's `Call.objects`, which goes some time after this does."""

    __slots__ = ("__weakref__", "key")

    def __init__(self, key: int) -> None:
        self.key = key


class Worker:
    """A process that starts when it is first needed, and again after it is lost or a fork."""

    def __init__(
        self,
        python: str | os.PathLike[str],
        script: str | os.PathLike[str],
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self._command = [os.fspath(python), "-c", _BOOTSTRAP, __name__, __file__, os.fspath(script)]
        self._environment = dict(os.environ if environment is None else environment)
        self._keys = itertools.count()
        self._released: collections.deque[int] = collections.deque()
        self._lock = threading.Lock()
        self._process: Process | None = None
        self._stop: Callable[[], object] = lambda: None
        with _forking:
            _workers.add(self)

    def handle(self) -> Handle:
        handle = Handle(next(self._keys))
        weakref.finalize(handle, self._released.append, handle.key).atexit = False
        return handle

    @contextlib.contextmanager
    def turn(self, cancelled: Callable[[], bool] = bool) -> Iterator[Process]:
        """The process, for this thread alone. It may be a new one, which holds nothing."""
        lock = self._lock
        while not lock.acquire(timeout=_TICK_SECONDS):
            if cancelled():
                raise CallCancelled
        try:
            if self._process is None or not self._process.is_running():
                self._stop()
                with _forking:
                    self._process = Process(self._command, self._environment, self._released)
                    self._stop = weakref.finalize(self, self._process.stop)
            self._process.cancelled = cancelled
            yield self._process
        finally:
            lock.release()

    def close(self) -> None:
        """End the process, after the turn in progress. Dropping the Worker does the same."""
        with self._lock:
            self._stop()

    def _disown(self) -> None:
        self._lock = threading.Lock()
        if self._process is not None:
            self._process.disown()


class Process:
    """One life of a worker. Use it only during a turn."""

    def __init__(
        self, command: list[str], environment: Mapping[str, str], released: collections.deque[int]
    ) -> None:
        self.cancelled: Callable[[], bool] = bool
        self._released, self._serial = released, 0
        self._held: set[int] = set()
        self._fds: list[int] = []
        try:
            region = self._own(_nameless_memory())
            requests, replies, cancels, lifeline = (
                [self._own(fd) for fd in os.pipe()] for _ in range(4)
            )
            theirs = [region, requests[0], replies[1], cancels[0], lifeline[0]]
            # In a session of its own, the terminal's Ctrl-C misses it, and one signal ends all
            # that it has started.
            self._child = subprocess.Popen(
                [*command, *map(str, theirs)],
                env=environment,
                stdin=subprocess.DEVNULL,
                pass_fds=theirs,
                start_new_session=True,
            )
        except OSError as error:
            self._close()
            raise WorkerLost(f"could not be started: {error}") from error
        self.pid = self._child.pid
        _kill_at_end_of(lifeline[0], self.pid)
        # The other read ends stay open here too, so that no write can raise SIGPIPE.
        for fd in (replies[1], lifeline[0]):
            self._fds.remove(fd)
            os.close(fd)
        self._channel, self._cancels = _Channel(region, replies[0], requests[1]), cancels[1]
        self._poll = select.poll()
        self._poll.register(replies[0], select.POLLIN)

    def holds(self, handle: Handle) -> bool:
        return handle.key in self._held

    def call(
        self,
        request: object,
        *,
        timeout: float,
        makes: Iterable[Handle] = (),
        answer: Callable[[Any], object] | None = None,
    ) -> Any:
        """The handler's reply. A `timeout` of 0 waits for ever.

        If it succeeds, the process holds each of `makes`. `answer` serves the handler's `Call.ask`.
        """
        if not self._fds:
            raise WorkerLost("has ended")
        if self.cancelled():
            raise CallCancelled
        deadline = time.monotonic() + timeout if timeout else math.inf
        released = [self._released.popleft() for _ in range(len(self._released))]
        self._held.difference_update(released)
        self._serial += 1
        try:
            bell = self._channel.pack(_REQUEST, [self._serial, released, request])
        except BaseException:
            self._released.extend(released)
            raise
        sent = self._channel.used
        try:
            self._channel.ring(bell)
            kind, reply = self._converse(deadline, self.cancelled, answer)
        except TimeoutError:
            self.stop()
            raise WorkerLost(f"gave no answer in {timeout:g} seconds, and was killed") from None
        except (CallCancelled, KeyboardInterrupt):
            self._call_off()
            raise
        except BaseException:
            self.stop()  # there is no telling where the conversation stands
            raise
        self._channel.trim(max(sent, self._channel.used))
        if kind == _FAILURE:
            raise RemoteError(*reply)
        self._held.update(handle.key for handle in makes)
        return reply

    def is_running(self) -> bool:
        if not self._fds:
            return False
        if not hasattr(os, "waitid"):
            return self._child.poll() is None
        try:
            # It is left unreaped, so that its id cannot pass to a stranger before `stop`.
            return os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None
        except ChildProcessError:
            return False

    def stop(self) -> None:
        """Kill the process and all that it started, and free the shared memory."""
        if not self._fds:
            return
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        self._close()
        # One that is stuck inside a driver cannot die yet. subprocess reaps it later.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(5)

    def disown(self) -> None:
        """After a fork: the process is the parent's, and our copies would keep it alive."""
        self._close()
        self._child.returncode = 0

    def _converse(
        self,
        deadline: float,
        cancelled: Callable[[], bool],
        answer: Callable[[Any], object] | None,
    ) -> tuple[int, Any]:
        while True:
            if self._poll.poll(_TICK_SECONDS * 1000):
                try:
                    kind, message = self._channel.receive()
                except EOFError:
                    self._mourn()
                if kind != _QUESTION:
                    return kind, message
                self._channel.ring(self._answered(message, answer))
            elif not self.is_running():
                self._mourn()
            if cancelled():
                raise CallCancelled
            if time.monotonic() > deadline:
                raise TimeoutError

    def _answered(self, question: object, answer: Callable[[Any], object] | None) -> bytes:
        try:
            if answer is None:
                raise LookupError("the caller takes no questions now")
            return self._channel.pack(_REPLY, answer(question))
        except Exception as error:
            return self._channel.pack(_FAILURE, _failure(error))

    def _call_off(self) -> None:
        """Keep the process if it gives the call up in time, since it may hold much work."""
        is_idle = False
        try:
            os.write(self._cancels, _SERIAL.pack(self._serial))
            with contextlib.suppress(TimeoutError, WorkerLost):
                self._converse(time.monotonic() + GRACE_SECONDS, bool, None)
                is_idle = True
        finally:
            if not is_idle:
                self.stop()

    def _mourn(self) -> NoReturn:
        self.stop()
        status = self._child.returncode or 0
        names = {number.value: number.name for number in signal.Signals}
        if status < 0:
            raise WorkerLost(f"died of {names.get(-status, f'signal {-status}')}") from None
        raise WorkerLost(f"exited with status {status}") from None

    def _own(self, fd: int) -> int:
        """The descriptor, moved clear of the standard streams, which a daemon may have closed."""
        try:
            self._fds.append(fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 3))
        finally:
            os.close(fd)
        return self._fds[-1]

    def _close(self) -> None:
        with _forking:
            while self._fds:
                os.close(self._fds.pop())


def _nameless_memory() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("epkit-worker")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def _kill_at_end_of(pipe: int, group: int) -> None:
    """Have Linux kill the group when the pipe's writer is gone, however it went.

    That needs no help from a worker that hangs with the GIL. PR_SET_PDEATHSIG would not do: it
    fires when the starting *thread* ends, and spares the worker's own children.
    """
    if hasattr(fcntl, "F_SETSIG"):
        with contextlib.suppress(OSError):  # the worker also watches for itself
            fcntl.fcntl(pipe, fcntl.F_SETOWN, -group)
            fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_ASYNC)


_workers: weakref.WeakSet[Worker] = weakref.WeakSet()
_forking = threading.RLock()
"""Keeps a fork from copying descriptors that no worker lists yet."""


def _after_fork() -> None:
    _forking.release()
    for worker in _workers:
        worker._disown()


os.register_at_fork(
    before=_forking.acquire, after_in_parent=_forking.release, after_in_child=_after_fork
)


# The worker's side


class Call:
    """What a handler has beside the request. One serves the whole life of the process."""

    def __init__(self, channel: _Channel) -> None:
        self.objects: dict[int, Any] = {}
        """What the caller's handles stand for, by key."""
        self._channel, self._talking = channel, threading.Lock()
        self._serial = self._cancelled_serial = 0
        self._on_cancel: Callable[[], object] = bool

    def on_cancel(self, callback: Callable[[], object]) -> None:
        """Have `callback` run, perhaps on another thread, if this call is cancelled."""
        self._on_cancel = callback
        if self._cancelled_serial == self._serial:
            callback()

    def ask(self, question: object) -> Any:
        """The caller's answer. Between calls, it waits for the next one."""
        with self._talking:
            self._channel.ring(self._channel.pack(_QUESTION, question))
            kind, reply = self._channel.receive()
        if kind == _FAILURE:
            raise RemoteError(*reply)
        return reply

    def _serve_one(self, handler: Callable[[Any, Call], object]) -> None:
        try:
            _, (serial, released, request) = self._channel.receive()
            self._on_cancel, self._serial = bool, serial
            for key in released:
                self.objects.pop(key, None)
            self._talking.release()
            try:
                reply = handler(request, self)
            finally:
                self._talking.acquire()
            bell = self._channel.pack(_REPLY, reply)
        except Exception as error:
            bell = self._channel.pack(_FAILURE, _failure(error))
        for stream in filter(None, (sys.stdout, sys.stderr)):
            with contextlib.suppress(OSError, ValueError):
                stream.flush()  # a worker ends by being killed
        self._channel.ring(bell)

    def _watch(self, cancels: int) -> None:
        while data := os.read(cancels, _SERIAL.size):
            (self._cancelled_serial,) = _SERIAL.unpack(data)
            if self._cancelled_serial == self._serial:
                self._on_cancel()
        os.killpg(0, signal.SIGKILL)  # the caller is gone


def serve(handler: Callable[[Any, Call], object]) -> NoReturn:
    """Answer each request with `handler(request, call)`, on the main thread."""
    region, requests, replies, cancels, _ = fds = [int(text) for text in sys.argv[-5:]]
    for fd in fds:
        os.set_inheritable(fd, False)
    if sys.stderr is not None:
        faulthandler.enable()
    call = Call(_Channel(region, requests, replies))
    threading.Thread(target=call._watch, args=[cancels], daemon=True).start()
    call._talking.acquire()
    try:
        while True:
            call._serve_one(handler)
    except SystemExit as error:
        # A library's threads could hold an orderly exit up, and the caller with it.
        os._exit(error.code if isinstance(error.code, int) else 1)
