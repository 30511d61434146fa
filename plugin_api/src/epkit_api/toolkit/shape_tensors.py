"""The arrays of values whose elements follow from sizes."""

import itertools
from collections.abc import Sequence

import numpy as np

from epkit_api.dims import Sizes, compile_dims
from epkit_api.graph import Array, Value
from epkit_api.storing import storable


@storable
class ShapeTensors:
    def __init__(self, values: Sequence[Value]) -> None:
        self._values = values
        self._evaluate = compile_dims([dim for value in values for dim in value.contents or ()])

    def bind(self, sizes: Sizes) -> list[Array]:
        """One read-only array for each value."""
        if not self._values:
            return []
        numbers = iter(self._evaluate(sizes))
        arrays = []
        for value in self._values:
            elements = list(itertools.islice(numbers, len(value.contents or ())))
            arrays.append(np.array(elements, value.dtype).reshape(value.static_shape or ()))
            arrays[-1].flags.writeable = False
        return arrays
