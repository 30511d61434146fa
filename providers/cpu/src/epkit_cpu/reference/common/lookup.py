"""Finding each element of a tensor among fixed keys."""

from itertools import repeat

import numpy as np

from epkit_api.graph import Array


class Lookup:
    """Keys that are numbers or strings. The last of equal keys counts, and NaN equals NaN."""

    def __init__(self, keys: Array) -> None:
        self._by_string: dict[str, int] | None = None
        if keys.dtype == object:
            self._by_string = dict(zip(keys.tolist(), range(len(keys)), strict=True))
        else:
            self._order = np.argsort(keys, kind="stable")
            self._sorted = keys[self._order]

    def positions(self, x: Array) -> Array:
        """Where each element stands among the keys, or -1."""
        flat = x.ravel()
        if self._by_string is not None:
            found = map(self._by_string.get, flat.tolist(), repeat(-1))
            return np.fromiter(found, np.int64, flat.size).reshape(x.shape)
        if not len(self._sorted):
            return np.full(x.shape, -1, np.int64)
        at = np.searchsorted(self._sorted, flat, side="right") - 1
        nearest = self._sorted[at]
        same = nearest == flat
        if flat.dtype.kind == "f":
            same |= np.isnan(nearest) & np.isnan(flat)
        return np.where(same, self._order[at], -1).reshape(x.shape)
