"""Where a model's bytes lie: in memory, or in a file."""

import mmap
from collections.abc import Hashable, Mapping
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
import xxhash

from epkit_api.errors import WrongType
from epkit_api.graph import Array
from epkit_api.storing import storable

BytesLike: TypeAlias = bytes | bytearray | memoryview | mmap.mmap | Array
Range: TypeAlias = tuple[int, int]
"""An offset and a length."""


class Storage(Protocol):
    size: int

    @property
    def identity(self) -> Hashable:
        """Storages with equal identities hold equal bytes."""

    def read(self, offset: int, length: int) -> Array:
        """Bytes that lie within `size`, as an array of uint8."""

    def note_checksum(self, offset: int, length: int) -> None:
        """Make sure that a later read of just these bytes can tell whether they have changed."""

    def known_checksums(self) -> dict[Range, int]:
        """They cover all that has been read."""

    def holds(self, checksums: Mapping[Range, int]) -> bool:
        """Whether it has the bytes of which these were taken."""


@storable
class Span(NamedTuple):
    storage: Storage
    offset: int
    length: int

    @property
    def key(self) -> Hashable:
        return self.storage.identity, self.offset, self.length


class Memory:
    """Bytes that nobody can change, which are read without a copy."""

    def __init__(self, data: BytesLike, identity: Hashable | None = None) -> None:
        self._bytes = np.frombuffer(_frozen(data), np.uint8)
        self.size = len(self._bytes)
        self.identity = object() if identity is None else identity

    @classmethod
    def taking(cls, data: Array, identity: Hashable) -> "Memory":
        """Without a copy, for bytes that nobody else has."""
        memory, data.flags.writeable = cls(b"", identity), False
        memory._bytes, memory.size = data, len(data)
        return memory

    def read(self, offset: int, length: int) -> Array:
        return self._bytes[offset : offset + length]

    def note_checksum(self, offset: int, length: int) -> None:
        """These bytes cannot change."""

    def known_checksums(self) -> dict[Range, int]:
        return {(0, self.size): self._checksum(0, self.size)}

    def holds(self, checksums: Mapping[Range, int]) -> bool:
        return all(self._checksum(*span) == checksum for span, checksum in checksums.items())

    def _checksum(self, offset: int, length: int) -> int:
        return xxhash.xxh3_64_intdigest(self.read(offset, length).data)


def _frozen(data: BytesLike) -> bytes | memoryview:
    try:
        view = memoryview(
            data.ravel().view(np.uint8).data if isinstance(data, np.ndarray) else data
        )
    except TypeError:
        raise WrongType(
            f"expected bytes, not {type(data).__name__}. "
            "Pass a model as a path or as `SerializeToString()`, and external data as bytes"
        ) from None
    return view if view.c_contiguous and _is_immutable(view) else view.tobytes()


def _is_immutable(view: memoryview) -> bool:
    # A read-only view says nothing of the buffer below it.
    owner: object = view
    while isinstance(owner, memoryview | np.ndarray):
        owner = owner.obj if isinstance(owner, memoryview) else owner.base
    return isinstance(owner, bytes | mmap.mmap) and memoryview(owner).readonly
