"""A kernel's arguments as 64-bit words, laid out by the C struct's own description."""

import functools
import struct
from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import Any

import numpy as np

from epkit_api.dims import Dim
from epkit_api.toolkit.support import record
from epkit_api.toolkit.views import View
from epkit_cpu.native.library import Library, ffi

WORD = 8
_INTEGER = ffi.typeof("int64_t")


@record
class Words:
    """Each reference is two words, left 0 here and noted in `views` by its position."""

    numbers: list[Dim]
    views: list[tuple[int, View]] = field(default_factory=list)


def encode_step(library: Library, kernel: str, arguments: Mapping[str, Any]) -> Words:
    """A step's header and arguments. Structs are dicts, arrays are lists, and None is all zeros."""
    kind = _signature(library, kernel)[1]
    count = 2 + ffi.sizeof(kind) // WORD
    name, (offset, last) = next(reversed(_fields(kind).items()))
    if last.kind == "array":  # the kernel reads no more items than it is given
        count = 2 + offset + len(arguments[name]) * ffi.sizeof(last.item) // WORD
    words = Words([0, count, *[0] * (count - 2)])
    _write(words, 2, kind, arguments)
    return words


def kernel_address(library: Library, kernel: str) -> int:
    """What belongs in a step's first word."""
    return _signature(library, kernel)[0]


def encode_array(item_type: str, items: Sequence[Mapping[str, Any]]) -> Words:
    kind = ffi.typeof(f"{item_type}[{len(items)}]")
    words = Words([0] * (ffi.sizeof(kind) // WORD))
    _write(words, 0, kind, items)
    return words


def _write(words: Words, position: int, kind: Any, value: Any) -> None:
    if value is None:
        return
    if isinstance(value, View):
        words.views.append((position, value))
    elif isinstance(value, np.ndarray) and kind.kind == "struct":
        words.views.append((position, View.of(value)))
    elif kind.kind == "struct":
        fields = _fields(kind)
        for name, member in value.items():
            offset, member_kind = fields[name]
            if type(member) is int and member_kind is _INTEGER:  # as most are
                words.numbers[position + offset] = member
            elif member is not None:
                _write(words, position + offset, member_kind, member)
    elif kind.kind == "array":
        if len(value) > kind.length:
            raise IndexError(f"{len(value)} items do not fit {kind.cname}")
        step = ffi.sizeof(kind.item) // WORD
        for index, item in enumerate(value):
            _write(words, position + index * step, kind.item, item)
    elif kind.cname == "double":
        (words.numbers[position],) = struct.unpack("q", struct.pack("d", value))
    else:
        words.numbers[position] = value


@functools.cache
def _signature(library: Library, kernel: str) -> tuple[int, Any]:
    function = getattr(library.c, f"epkit_{kernel}")
    return int(ffi.cast("intptr_t", function)), ffi.typeof(function).args[0].item


@functools.cache
def _fields(kind: Any) -> dict[str, tuple[int, Any]]:
    return {name: (member.offset // WORD, member.type) for name, member in kind.fields}
