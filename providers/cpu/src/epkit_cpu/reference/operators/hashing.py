"""Hashes of single elements."""

import numpy as np

from epkit_api.graph import Array, Node
from epkit_api.ops import MICROSOFT
from epkit_cpu.reference.registry import implements


@implements("MurmurHash3", domain=MICROSOFT)
def murmur_hash(node: Node, x: Array) -> Array:
    """The 32-bit hash of a number's little-endian bytes, or of a string's UTF-8."""
    seed = node.attributes["seed"] % 2**32
    if x.dtype == object:
        hashes = _of_keys([text.encode() for text in x.flat], seed)
    else:
        keys = np.ascontiguousarray(x.ravel(), x.dtype.newbyteorder("<"))
        hashes = _of_words(keys.view("<u4").reshape(x.size, x.itemsize // 4), x.itemsize, seed)
    return hashes.view(np.uint32 if node.attributes["positive"] else np.int32).reshape(x.shape)


def _of_keys(keys: list[bytes], seed: int) -> Array:
    """Keys of one length are hashed together."""
    lengths = np.fromiter(map(len, keys), np.int64, len(keys))
    hashes = np.empty(len(keys), np.uint32)
    for length in np.unique(lengths).tolist():
        alike, width = np.flatnonzero(lengths == length), -(-length // 4)
        data = b"".join(keys[index].ljust(4 * width, b"\0") for index in alike.tolist())
        words = np.frombuffer(data, "<u4").reshape(len(alike), width)
        hashes[alike] = _of_words(words, length, seed)
    return hashes


def _of_words(words: Array, length: int, seed: int) -> Array:
    """Each row is a key of `length` bytes, filled up with zeros."""
    hashes = np.full(len(words), seed, np.uint32)
    for index, column in enumerate((_rotated(words * 0xCC9E2D51, 15) * 0x1B873593).T):
        hashes ^= column
        if index < length // 4:
            hashes = _rotated(hashes, 13) * 5 + 0xE6546B64
    hashes ^= length
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        hashes = (hashes ^ (hashes >> shift)) * factor
    return hashes


def _rotated(words: Array, bits: int) -> Array:
    return (words << bits) | (words >> (32 - bits))
