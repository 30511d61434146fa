"""The arrays that kernels write their results to: the user's own where those serve."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from epkit_api import Array
from epkit_api.graph import DType
from epkit_api.toolkit.columns import misfits, picked, where
from epkit_api.toolkit.support import storable


@storable
class Rooms:
    def __init__(
        self, outputs: Sequence[int], dtypes: Sequence[DType], inputs_under: Sequence[int | None]
    ) -> None:
        """For each result: which output it is, its dtype, and the input on which it may lie."""
        self.outputs, self.dtypes = outputs, dtypes
        self._under = [-1 if index is None else index for index in inputs_under]

    def take(
        self, shapes: Sequence[tuple[int, ...]], inputs: Sequence[Any], bound: Sequence[Any]
    ) -> list[Array]:
        """`bound` is the context's `outputs`."""
        if not bound:
            return list(map(np.empty, shapes, self.dtypes))
        rooms = picked(bound, self.outputs)
        is_input = map(set(map(id, inputs)).__contains__, map(id, rooms))
        is_foreign = map(operator.is_not, rooms, picked([*inputs, None], self._under))
        still_read = where(map(operator.and_, is_input, is_foreign))
        for index in {*still_read, *misfits(rooms, shapes, self.dtypes)}:
            rooms[index] = np.empty(shapes[index], self.dtypes[index])
        return rooms
