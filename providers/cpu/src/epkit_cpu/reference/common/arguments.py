"""Checked readings of the inputs that steer an operator, which no rule may have seen."""

from collections.abc import Iterable

import numpy as np

from epkit_api.graph import Array, DType, DTypes

_HALVES = DTypes("float16 bfloat16")


def integers(array: Array) -> list[int]:
    numbers: list[int] = array.ravel().tolist()
    return numbers


def sizes(array: Array, what: str) -> list[int]:
    numbers = integers(array)
    if min(numbers, default=0) < 0:
        raise ValueError(f"{what} must not be negative, but is {numbers}")
    return numbers


def scalar(array: Array, what: str) -> Array:
    """The one element of `array`, with rank 0."""
    if array.size != 1:
        raise ValueError(f"{what} must have one element, but has shape {list(array.shape)}")
    return array.reshape(())


def size(array: Array, what: str, least: int = 0) -> int:
    number = int(scalar(array, what))
    if number < least:
        raise ValueError(f"{what} must be at least {least}, but is {number}")
    return number


def axis_from_front(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def axes_from_front(axes: Iterable[int], rank: int) -> list[int]:
    counted = [axis_from_front(axis, rank) for axis in axes]
    if len(set(counted)) < len(counted):
        raise ValueError(f"axes {counted} name one axis twice")
    return counted


def zero(dtype: DType) -> Array:
    """What fills the gaps in a tensor of this type: 0, False or the empty string."""
    return np.array("", dtype) if dtype.hasobject else np.zeros((), dtype)


def is_half(item: object) -> bool:
    return isinstance(item, np.ndarray) and item.dtype in _HALVES
