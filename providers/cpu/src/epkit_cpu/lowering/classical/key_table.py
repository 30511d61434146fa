"""The hash tables in which kernels find numbers."""

from typing import Any

import numpy as np

from epkit_api import Array
from epkit_api.lowering import View

_MULTIPLIER = (
    0x61C8864680B583EB  # 2^64 over the golden ratio squared, which spreads a series evenly
)


def key_table(keys: Array, values: Array, default: int) -> dict[str, Any]:
    """A KeyTable of int64. Of equal keys, the last is found first."""
    keys, values = keys[::-1].astype(np.int64), values[::-1]
    bits = max(1, (3 * len(keys)).bit_length())
    homes = (keys.view(np.uint64) * np.uint64(_MULTIPLIER) >> np.uint64(64 - bits)).view(np.int64)
    order, ranks = np.argsort(homes, kind="stable"), np.arange(len(keys))
    places = np.maximum.accumulate(homes[order] - ranks) + ranks
    vacant = _absent_from(keys)
    slots = np.full((max(2**bits, places.max(initial=0) + 1) + 1, 2), (vacant, default), np.int64)
    slots[places] = np.column_stack([keys[order], values[order]])
    return {
        "slots": View.of(slots),
        "multiplier": _MULTIPLIER,
        "shift": 64 - bits,
        "vacant": vacant,
    }


def _absent_from(keys: Array) -> int:
    is_free = np.ones(len(keys) + 1, bool)
    is_free[keys[(keys >= 0) & (keys <= len(keys))]] = False
    return int(is_free.argmax())
