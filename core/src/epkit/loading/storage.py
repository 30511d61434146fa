"""Where a model's bytes lie: in memory, or in a file."""

import mmap
from collections.abc import Hashable
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from epkit_api.errors import WrongType
from epkit_api.graph import Array
from epkit_api.storing import storable

BytesLike: TypeAlias = bytes | bytearray | memoryview | mmap.mmap | Array


class Storage(Protocol):
    @property
    def size(self) -> int: ...

    @property
    def identity(self) -> Hashable:
        """Storages with equal identities hold equal bytes."""

    def read(self, offset: int, length: int) -> Array:
        """Bytes that lie within `size`, as an array of uint8."""

    def note_checksum(self, offset: int, length: int) -> None:
        """Make sure that a later read of just these bytes can tell whether they have changed."""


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

    def read(self, offset: int, length: int) -> Array:
        return self._bytes[offset : offset + length]

    def note_checksum(self, offset: int, length: int) -> None:
        """These bytes cannot change."""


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
