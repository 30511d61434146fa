"""Making sure that a result belongs to the caller alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np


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
    taken = {id(item) for item in inputs}
    taken.update(id(element) for item in inputs if isinstance(item, list) for element in item)
    own = []
    for index, result in enumerate(results):
        if bound and result is bound[index]:
            own.append(result)
            taken.add(id(result))
            continue
        flags = result.flags if isinstance(result, np.ndarray) else None
        is_fresh = flags is not None and flags.owndata and flags.carray and id(result) not in taken
        own.append(result if is_fresh else copied(result))
        taken.add(id(result))
    return own
