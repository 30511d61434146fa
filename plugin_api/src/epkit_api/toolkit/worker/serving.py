"""The worker's side."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import sys
import threading
from collections.abc import Callable
from typing import Any, NoReturn

from epkit_api.system.processes import Pipe, end_with_descendants, inherited
from epkit_api.toolkit.worker.channel import FAILURE, QUESTION, REPLY, SERIAL, Channel
from epkit_api.toolkit.worker.errors import RemoteError, described


class Call:
    """What a handler has beside the request. One serves the whole life of the process."""

    def __init__(self, channel: Channel) -> None:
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
            self._channel.ring(self._channel.pack(QUESTION, question))
            kind, reply = self._channel.receive()
        if kind == FAILURE:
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
            bell = self._channel.pack(REPLY, reply)
        except Exception as error:
            bell = self._channel.pack(FAILURE, described(error))
        for stream in filter(None, (sys.stdout, sys.stderr)):
            with contextlib.suppress(OSError, ValueError):
                stream.flush()  # a worker ends by being killed
        self._channel.ring(bell)

    def _watch(self, cancels: Pipe) -> None:
        while data := cancels.receive(SERIAL.size):
            (self._cancelled_serial,) = SERIAL.unpack(data)
            if self._cancelled_serial == self._serial:
                self._on_cancel()
        end_with_descendants()  # the caller is gone


def serve(handler: Callable[[Any, Call], object]) -> NoReturn:
    """Answer each request with `handler(request, call)`, on the main thread."""
    region, requests, replies, cancels = inherited()
    if sys.stderr is not None:
        faulthandler.enable()
    call = Call(Channel(region, requests, replies))
    threading.Thread(target=call._watch, args=[cancels], daemon=True).start()
    call._talking.acquire()
    try:
        while True:
            call._serve_one(handler)
    except SystemExit as error:
        # A library's threads could hold an orderly exit up, and the caller with it.
        os._exit(error.code if isinstance(error.code, int) else 1)
