"""Bytes at the end of a model's file, in a field that protobuf skips.

The field ends with its own length, so it is found without parsing what comes before it.
"""

import struct

from epkit.loading.storage import Storage

_TAG = b"\x82\x80\x80\x02"  # the field 524,288, of bytes
_END = struct.Struct("<Q8s")
_MAGIC = b"\x89EPPLAN\n"
_LENGTH_BYTES = 5


def attachment(data: bytes) -> bytes:
    """What to append to a serialized model."""
    return _start(len(data)) + data + _END.pack(len(data), _MAGIC)


def detach(storage: Storage) -> bytes | None:
    """The attached bytes, if any. The storage then ends where the model does."""
    end = storage.size - _END.size
    if end < 0:
        return None
    length, magic = _END.unpack(storage.read(end, _END.size).tobytes())
    start = end - length - len(_TAG) - _LENGTH_BYTES
    if magic != _MAGIC or start < 0:
        return None
    field, expected = storage.read(start, end - start).tobytes(), _start(length)
    if not field.startswith(expected):
        return None
    storage.size = start
    return field[len(expected) :]


def _start(length: int) -> bytes:
    """The tag, and the field's length as a varint that is padded to one size."""
    digits = [(length + _END.size) >> 7 * at & 0x7F for at in range(_LENGTH_BYTES)]
    return _TAG + bytes([*(digit | 0x80 for digit in digits[:-1]), digits[-1]])
