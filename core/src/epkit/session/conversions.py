"""Bringing what a user feeds into the one form that programs take."""

import array as arrays
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from epkit.memory.value import OrtValue
from epkit_api import Array, InvalidArgument, TensorType
from epkit_api.errors import WrongType
from epkit_api.graph import DType, MapType, OptionalType, SequenceType, Type

_OBJECT = np.dtype(object)
_has_only_str = frozenset([str]).issuperset


def is_strings(item: Any) -> bool:
    """Whether it is a tensor of strings already."""
    if type(item) is not np.ndarray or item.dtype != _OBJECT:
        return False
    if item.size == 1:
        return type(item.item()) is str
    return item.flags.c_contiguous and [*map(type, item.ravel().tolist())].count(str) == item.size


def converted(item: Any, type_: Type | None, what: str) -> Any:
    if type(type_) is MapType and (entries := _named_reals(item, type_)) is not None:
        return entries
    if isinstance(item, OrtValue):
        item = item.numpy()
    if isinstance(type_, OptionalType):
        return None if item is None else converted(item, type_.element, what)
    if isinstance(type_, SequenceType):
        if not isinstance(item, list | tuple):
            raise InvalidArgument(
                f"{what} must be a list, as it is {type_}; got {type(item).__name__}"
            )
        return [converted(e, type_.element, f"element {i} of {what}") for i, e in enumerate(item)]
    if isinstance(type_, MapType):
        if not isinstance(item, Mapping):
            raise InvalidArgument(
                f"{what} must be a dict, as it is {type_}; got {type(item).__name__}"
            )
        keys = _tensor(list(item), type_.key, f"the keys of {what}").tolist()
        values = converted(list(item.values()), type_.element, f"the values of {what}")
        return dict(zip(keys, values.tolist(), strict=True))
    return _tensor(item, type_.dtype if isinstance(type_, TensorType) else None, what)


def _named_reals(item: Any, type_: MapType) -> dict[str, float] | None:
    """The usual map, without the tensors that take several microseconds to make."""
    dtype = type_.element.dtype if isinstance(type_.element, TensorType) else None
    if (
        type(item) is not dict
        or type_.key is not _OBJECT
        or dtype is None
        or dtype.char not in "fd"
    ):
        return None
    try:
        values = arrays.array(dtype.char, list(item.values()))
    except (TypeError, OverflowError):
        return None
    return dict(zip(item, values, strict=True)) if _has_only_str(map(type, item)) else None


def _tensor(item: Any, dtype: DType | None, what: str) -> Array:
    if item is None:
        raise InvalidArgument(f"{what} must be a tensor, got None")
    if dtype is not None and dtype.kind == "O":
        return _strings(item, what)
    try:
        array = np.asarray(item)
    except (TypeError, ValueError) as error:
        raise WrongType(f"{what} is not a tensor: {error}") from error
    native = array.dtype.newbyteorder("=") if not array.dtype.isnative else array.dtype
    if dtype is not None and native != dtype:
        if hasattr(item, "dtype"):
            raise InvalidArgument(f"{what} must be {dtype}, got {native}. Convert it with astype")
        return _from_python_numbers(array, dtype, what)
    return np.require(array, native, ["C", "A", "E"])


def _from_python_numbers(array: Array, dtype: DType, what: str) -> Array:
    """Lists and scalars have no dtype of their own, so they take the input's if they fit it."""
    if array.dtype.kind not in "iubf":
        raise WrongType(f"{what} must hold {dtype} numbers, got {array.dtype} elements")
    with np.errstate(all="ignore"):
        numbers = array.astype(dtype, order="C")
    is_whole = dtype.kind in "iub" or "int" in dtype.name
    if is_whole and not np.array_equal(numbers.astype(array.dtype), array):
        raise InvalidArgument(f"{what} holds numbers that {dtype} cannot")
    return numbers


def _strings(item: Any, what: str) -> Array:
    """Any element counts as its `str`, as in ONNX Runtime: pandas leaves NaN and None in text."""
    if is_strings(item):
        return np.asarray(item)
    is_array = hasattr(item, "__array__")
    given = np.asarray(item) if is_array else np.array(item, object)
    if given.size and given.dtype.kind not in "OSTU":
        raise InvalidArgument(f"{what} must hold strings, got {given.dtype}")
    if not is_array and not isinstance(item, Sequence):
        raise InvalidArgument(f"{what} must hold strings, got {type(item).__name__}")
    array = np.array(given, object, order="C")
    flat = array.reshape(-1)
    for index, text in enumerate(flat):
        if not is_array and isinstance(text, list | tuple):
            raise InvalidArgument(f"{what} is not a tensor: its rows differ in length")
        try:
            flat[index] = text.decode() if isinstance(text, bytes) else str(text)
        except UnicodeDecodeError as error:
            raise InvalidArgument(f"{what} holds bytes that are not UTF-8: {error}") from error
    return array
