"""Making sure that a result belongs to the caller alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from epkit_api.toolkit.columns import others


def copied(item: Any) -> Any:
    """A run-time value that shares no array with `item`."""
    if isinstance(item, np.ndarray):
        return item.copy()
    if isinstance(item, list):
        return [copied(element) for element in item]
    return dict(item) if isinstance(item, dict) else item


def owned(results: Sequence[Any], inputs: Sequence[Any], bound: Sequence[Any] = ()) -> list[Any]:
    """The results, with a copy in place of each that is a view, an input, or there twice.

    A result that is the caller's own tensor for it, in `bound`, stays. So does one on a device.
    """
    taken = {*map(id, inputs), *map(id, bound)}
    for sequence in filter(list.__instancecheck__, inputs):
        taken.update(map(id, sequence))
    own = list(results)
    for index in others(own, bound) if bound else range(len(own)):
        result = own[index]
        flags = result.flags if isinstance(result, np.ndarray) else None
        if flags is None or not (flags.owndata and flags.carray) or id(result) in taken:
            own[index] = copied(result)
        taken.add(id(result))
    return own
