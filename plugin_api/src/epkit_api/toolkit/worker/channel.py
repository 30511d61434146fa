"""Messages, as they cross between the two processes."""

import importlib
import io
import json
import os
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from epkit_api.system.processes import Pipe

REQUEST, REPLY, FAILURE, QUESTION = range(4)
SERIAL = struct.Struct("<Q")
"""The number of a call, as it is sent to cancel it."""

_KEPT_BYTES = 16 << 20
_BELL = struct.Struct("<BQQ")
"""Announces a message: its kind, and the offset and length of its description."""


class Channel:
    """One end of the conversation. The ends take turns, so one region serves both directions."""

    def __init__(self, region: int, incoming: Pipe, outgoing: Pipe) -> None:
        self._region = io.FileIO(region, "r+", closefd=False)
        self._incoming, self._outgoing = incoming, outgoing
        self.used = 0
        """How much of the region the last exchange took."""

    def pack(self, kind: int, message: object) -> bytes:
        """Write the message, and return the bell that announces it."""
        self.used = self._region.seek(0)
        text = json.dumps(self._encoded(message)).encode()
        return _BELL.pack(kind, self._put(text), len(text))

    def ring(self, bell: bytes) -> None:
        self._outgoing.send(bell)

    def receive(self) -> tuple[int, Any]:
        bell = self._incoming.receive(_BELL.size)
        if len(bell) != _BELL.size:
            raise EOFError
        kind, offset, length = _BELL.unpack(bell)
        return kind, self._decoded(json.loads(self._get(bytearray(length), offset)))

    def trim(self, needed: int) -> None:
        """Give back what an earlier, far larger message took."""
        if self._region.seek(0, os.SEEK_END) > max(_KEPT_BYTES, 4 * needed):
            self._region.truncate(0)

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
        if parts[1][:1].isalpha():  # numpy knows such a name only after this
            importlib.import_module("ml_dtypes")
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
            written = self._region.write(rest)
            self.used, rest = self.used + written, rest[written:]
        return start

    def _get(self, target: Any, offset: int) -> Any:
        rest = memoryview(target)
        self._region.seek(offset)
        while rest:
            count = self._region.readinto(rest)
            if not count:
                raise EOFError
            offset, rest = offset + count, rest[count:]
        self.used = max(self.used, offset)
        return target
