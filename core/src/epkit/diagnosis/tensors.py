"""A run's values as plain arrays, whatever their types."""

from collections.abc import Iterator, Mapping

import numpy as np

from epkit_api import Array, InvalidArgument
from epkit_api.graph import DType


def flattened(values: Mapping[str, object]) -> dict[str, Array]:
    """A sequence becomes `name.0`, `name.1` and so on; a map, `name.keys` and `name.values`."""
    arrays: dict[str, Array] = {}
    for name, value in values.items():
        for key, array in _parts(name, value):
            if key in arrays:
                raise InvalidArgument(f"two values would both be called '{key}'")
            arrays[key] = array
    return arrays


def is_whole(dtype: DType) -> bool:
    return dtype.kind == "b" or "int" in dtype.name


def widened(array: Array) -> Array:
    """The same elements in a type of numpy's own, which holds no Python objects."""
    if array.dtype.kind == "O":
        return array.astype(str)
    if array.dtype.type.__module__ == "numpy":
        return array
    return array.astype(np.int8 if is_whole(array.dtype) else np.float32)


def _parts(name: str, value: object) -> Iterator[tuple[str, Array]]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _parts(f"{name}.{index}", item)
    elif isinstance(value, dict):
        yield f"{name}.keys", np.array(list(value))
        yield f"{name}.values", np.array(list(value.values()))
    elif value is not None:
        yield name, np.asarray(value)
