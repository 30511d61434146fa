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
        counts = [len(value.contents or ()) for value in values]
        spans = itertools.pairwise(itertools.accumulate(counts, initial=0))
        self._forms = [
            (*span, value.dtype, value.static_shape or ())
            for span, value in zip(spans, values, strict=True)
        ]
        self._evaluate = compile_dims([dim for value in values for dim in value.contents or ()])

    def bind(self, sizes: Sizes) -> list[Array]:
        """One read-only array for each value."""
        numbers = self._evaluate(sizes) if self._forms else []
        arrays = []
        for start, stop, dtype, shape in self._forms:
            array = np.array(numbers[start:stop] if shape else numbers[start], dtype)
            arrays.append(array.reshape(shape) if len(shape) > 1 else array)
            arrays[-1].setflags(write=False)
        return arrays
