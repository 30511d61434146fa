"""Takes the large tensors out of a serialized model, before protobuf can copy them.

Only a large field can hold a large tensor, so small ones are stepped over and copied as they are.
protobuf judges everything that is copied.
"""

import os
from collections.abc import Container, Mapping
from typing import NamedTuple

from google.protobuf.message import DecodeError

from epkit.loading.limits import MAX_STRUCTURE_BYTES, check_depth
from epkit.loading.protos import pb
from epkit.loading.storage import Span, Storage
from epkit_api.errors import InvalidModel

LARGE_BYTES = 4096
"""A tensor of this size or more stays where it lies."""

_RAW_DATA, _FLOAT_DATA = "raw_data", "float_data"
_RAW_DATA_TAG = b"\x4a"
# The ways from a model to its tensors' bytes, by message and field number in onnx.proto.
_FIELDS: Mapping[str, Mapping[int, str]] = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {4: _FLOAT_DATA, 9: _RAW_DATA},
}
# An attribute with floats, ints or strings holds no tensor, but may have a million such fields.
_LISTS: Mapping[str, Container[int]] = {"attribute": (7, 8, 9)}
_VARINT, _FIXED64, _SIZED, _GROUP_START, _GROUP_END, _FIXED32 = range(6)
_LONGEST_VARINT = 10
_SMALLEST_WINDOW, _LARGEST_WINDOW = 512, 1 << 16


class Malformed(InvalidModel):
    """The bytes are not a protobuf message."""


class Truncated(Malformed):
    """The last field runs past the end."""


class Stripped(NamedTuple):
    message: bytes
    """The model, with a token in place of each large `raw_data`."""
    spans: Mapping[bytes, Span]
    """Where each token's bytes lie."""


def strip_weights(storage: Storage, large: int = LARGE_BYTES) -> Stripped:
    scanner = _Scanner(storage, large)
    return Stripped(scanner.message("model", 0, storage.size, 0), scanner.spans)


class _Scanner:
    def __init__(self, storage: Storage, large: int) -> None:
        self._storage, self._large = storage, large
        self._window, self._window_start = b"", 0
        self._window_size = _SMALLEST_WINDOW
        self._kept = 0
        # Random, so that no model's own bytes can pass for a token.
        self._token_prefix = os.urandom(16)
        self.spans: dict[bytes, Span] = {}

    def message(self, kind: str, start: int, end: int, graphs: int) -> bytes:
        check_depth(graphs - 1)
        fields, lists, varint = _FIELDS[kind], _LISTS.get(kind, ()), self._varint
        pieces: list[bytes] = []
        copied = position = start
        groups = 0
        while position < end:
            tag, after_tag = varint(position)
            if tag >> 3 in lists and not groups:
                break
            wire_type = tag & 7
            if wire_type == _SIZED:
                field_start, (length, body) = position, varint(after_tag)
                position = body + length
                inner = fields.get(tag >> 3) if length >= self._large and not groups else None
                if inner == _FLOAT_DATA:
                    if raw := self._as_raw(start, field_start, body, position, end):
                        return raw
                elif inner and position <= end:
                    pieces.append(self._copy(copied, after_tag))
                    if inner == _RAW_DATA:
                        new = self._token(body, length)
                    else:
                        new = self.message(inner, body, position, graphs + (inner == "graph"))
                    pieces += _encoded(len(new)), new
                    copied = position
            elif wire_type == _VARINT:
                position = varint(after_tag)[1]
            elif wire_type in (_FIXED64, _FIXED32):
                position = after_tag + (8 if wire_type == _FIXED64 else 4)
            elif wire_type == _GROUP_START or (wire_type == _GROUP_END and groups):
                groups += 1 if wire_type == _GROUP_START else -1
                position = after_tag
            else:
                raise Malformed(f"byte {position} starts no field")
            if tag < 8 and not groups:
                raise Malformed(f"byte {after_tag - 1} starts no field")
        if position > end:
            if kind == "model":
                raise Truncated(f"it has {end:,} bytes, but needs at least {position:,}")
            raise Malformed(f"a field runs past the end of the {kind} at byte {start}")
        pieces.append(self._copy(copied, end))
        return b"".join(pieces)

    def _as_raw(self, start: int, field: int, body: int, after: int, end: int) -> bytes | None:
        """The tensor with `raw_data`, if this `float_data` is all of it: their bytes are alike."""
        if after > end or (field - start) + (end - after) >= self._large:
            return None
        rest = self._copy(start, field) + self._copy(after, end)
        try:
            tensor = pb.TensorProto.FromString(rest)
        except (DecodeError, UnicodeDecodeError):
            return None
        has_other_data = tensor.float_data or tensor.raw_data or tensor.data_location
        if tensor.data_type != pb.TensorProto.FLOAT or has_other_data:
            return None
        token = self._token(body, after - body)
        return rest + _RAW_DATA_TAG + _encoded(len(token)) + token

    def _token(self, offset: int, length: int) -> bytes:
        token = self._token_prefix + _encoded(offset)
        self.spans[token] = Span(self._storage, offset, length)
        return token

    def _varint(self, position: int) -> tuple[int, int]:
        """The number at `position`, and the position after it."""
        window, index = self._window, position - self._window_start
        if index + _LONGEST_VARINT > len(window):
            window, index = self._slide(position), 0
        number = window[index]
        if number < 0x80:
            return number, position + 1
        number &= 0x7F
        for count in range(1, _LONGEST_VARINT):
            byte = window[index + count]
            number |= (byte & 0x7F) << 7 * count
            if byte < 0x80:
                return number, position + count + 1
        raise Malformed(f"the number at byte {position} does not end")

    def _slide(self, position: int) -> bytes:
        """Read on from `position`: more each time, but only a little after a jump over weights."""
        size = self._storage.size
        if position >= size:
            raise Truncated(f"it has {size:,} bytes, and ends in the middle of a field")
        jumped = position - self._window_start - len(self._window) >= LARGE_BYTES // 2
        grown = min(2 * self._window_size, _LARGEST_WINDOW)
        self._window_size = _SMALLEST_WINDOW if jumped else grown
        data = self._storage.read(position, min(self._window_size, size - position)).tobytes()
        # Padding ends a number that the storage cuts off, at a position past the end.
        self._window, self._window_start = data.ljust(_LONGEST_VARINT, b"\0"), position
        return self._window

    def _copy(self, start: int, end: int) -> bytes:
        self._kept += end - start
        if self._kept > MAX_STRUCTURE_BYTES:
            raise InvalidModel(
                "the model is past protobuf's limit of 2 GB even without its raw tensors. "
                "Save it with external data"
            )
        first, last = start - self._window_start, end - self._window_start
        if start == end or (first >= 0 and last <= len(self._window)):
            return self._window[first:last]
        return self._storage.read(start, end - start).tobytes()


def _encoded(number: int) -> bytes:
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)
