"""The stored form of a provider's bytes. docs/compiled-models.md gives the layout."""

import json
import struct
from dataclasses import asdict

from epkit_api.records import dataclass

FORMAT_VERSION = 1

_MAGIC = b"\x89EPKIT\r\n"
_PREFIX = struct.Struct("<8sIIQ32s")


class Damaged(Exception):
    """The bytes are not what was stored, or not in a form that this release knows."""


@dataclass(frozen=True)
class Label:
    provider: str
    provider_version: str
    compatibility: str


def seal(label: Label, payload: bytes) -> bytes:
    header = json.dumps(asdict(label)).encode()
    prefix = _PREFIX.pack(
        _MAGIC, FORMAT_VERSION, len(header), len(payload), _sha256(header, payload)
    )
    return b"".join([prefix, header, payload])


def checksum_of(sealed: bytes | memoryview) -> str:
    """The checksum that the bytes state, which names them."""
    return bytes(sealed[_PREFIX.size - 32 : _PREFIX.size]).hex()


def unseal(sealed: bytes | memoryview) -> tuple[Label, bytes]:
    view = memoryview(sealed)
    if len(view) < _PREFIX.size or view[: len(_MAGIC)] != _MAGIC:
        raise Damaged("it does not begin as epkit's compiled data does")
    _, version, header_size, payload_size, checksum = _PREFIX.unpack_from(view)
    if version != FORMAT_VERSION:
        raise Damaged(f"its format version is {version}, and this epkit reads {FORMAT_VERSION}")
    body = view[_PREFIX.size :]
    if len(body) != header_size + payload_size:
        raise Damaged(f"it has {len(body):,} bytes, and should have {header_size + payload_size:,}")
    if _sha256(body) != checksum:
        raise Damaged("its checksum does not match")
    try:
        return Label(**json.loads(bytes(body[:header_size]))), bytes(body[header_size:])
    except (TypeError, ValueError) as error:
        raise Damaged(f"its header is unreadable: {error}") from error


def _sha256(*parts: bytes | memoryview) -> bytes:
    import hashlib  # most sessions seal nothing, and OpenSSL takes 2 ms

    checksum = hashlib.sha256()
    for part in parts:
        checksum.update(part)
    return checksum.digest()
