"""Checking what a user feeds, and bringing it into the one form that programs take."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from epkit.execution.traffic import NeedsTraffic
from epkit.memory.value import OrtValue
from epkit.session.interface import NodeArg
from epkit_api import Array, DeviceTensor, InvalidArgument, TensorType, Value
from epkit_api.contract.options import suggestion
from epkit_api.errors import WrongType
from epkit_api.graph import DType, MapType, OptionalType, SequenceType, Type
from epkit_api.toolkit.columns import picked, shape_of, where


class Feeds:
    """The inputs of one graph."""

    def __init__(self, inputs: Sequence[Value]) -> None:
        self._inputs = inputs
        self._has_optionals = any(isinstance(value.type, OptionalType) for value in inputs)
        # Strings are checked one by one, so they never take the fast way.
        self._plain = [
            (v.name, None if v.dtype == np.dtype(object) else v.dtype, v) for v in inputs
        ]
        self.names = [value.name for value in inputs]
        self._shaped = where(value.shape is not None for value in inputs)
        shapes = [value.shape or () for value in picked(inputs, self._shaped)]
        dims = list(chain.from_iterable(shapes))
        self._ranks, self._fixed = list(map(len, shapes)), where(isinstance(d, int) for d in dims)
        self._sizes = picked(dims, self._fixed)

    def gather(self, feeds: Mapping[str, Any]) -> list[Any]:
        """One value for each input, in order. A feed is copied only if its form calls for it."""
        items = []
        for name, dtype, value in self._plain:
            item = feeds.get(name)
            if not (type(item) is np.ndarray and item.dtype is dtype and item.flags.carray):
                item = self._converted(value, feeds)
            items.append(item)
        if len(feeds) != len(items) or self._has_optionals:
            self._check_names(feeds)
        return items

    def one(self, index: int, feeds: Mapping[str, Any]) -> Any:
        """As one item of `gather`."""
        if self._has_optionals:
            self._check_names(feeds)
        return self._converted(self._inputs[index], feeds)

    def check_shapes(self, items: Sequence[Any]) -> None:
        shapes = list(map(shape_of, picked(items, self._shaped)))
        has_ranks = list(map(len, shapes)) == self._ranks
        if has_ranks and picked(list(chain.from_iterable(shapes)), self._fixed) == self._sizes:
            return
        for value, item in zip(self._inputs, items, strict=True):
            shape = value.shape
            if shape is None or (not shape and item.size == 1):
                continue
            if len(shape) != item.ndim or any(
                isinstance(dim, int) and dim != size
                for dim, size in zip(shape, item.shape, strict=True)
            ):
                wanted = ", ".join(
                    "?" if dim is None else str(dim) for dim in NodeArg.of(value).shape
                )
                raise InvalidArgument(
                    f"the input '{value.name}' must have the shape [{wanted}], "
                    f"got {list(item.shape)}"
                )

    def _converted(self, value: Value, feeds: Mapping[str, Any]) -> Any:
        if value.name not in feeds and not isinstance(value.type, OptionalType):
            self._check_names(feeds)
            raise InvalidArgument(f"the input '{value.name}' is missing: expected {value.type}")
        return _convert(feeds.get(value.name), value.type, f"the input '{value.name}'")

    def _check_names(self, feeds: Mapping[str, Any]) -> None:
        names = dict.fromkeys(value.name for value in self._inputs)
        for name in feeds:
            if name not in names:
                raise InvalidArgument(f"the model has no input '{name}'. {suggestion(name, names)}")


class HostFeeds(Feeds):
    """The same, but a tensor on a device ends the attempt to run on the host alone."""

    def _converted(self, value: Value, feeds: Mapping[str, Any]) -> Any:
        fed = feeds.get(value.name)
        if isinstance(fed, OrtValue) and isinstance(fed.item, DeviceTensor):
            raise NeedsTraffic
        return super()._converted(value, feeds)


class DeviceFeeds(Feeds):
    """The same, but a tensor on a device stays there."""

    def _converted(self, value: Value, feeds: Mapping[str, Any]) -> Any:
        fed = feeds.get(value.name)
        item = fed.item if isinstance(fed, OrtValue) else None
        if not isinstance(item, DeviceTensor) or not isinstance(value.type, TensorType):
            return super()._converted(value, feeds)
        if value.dtype is not None and item.dtype != value.dtype:
            raise InvalidArgument(
                f"the input '{value.name}' must be {value.dtype}, got {item.dtype}"
            )
        return item


def _convert(item: Any, type_: Type | None, what: str) -> Any:
    if isinstance(item, OrtValue):
        item = item.numpy()
    if isinstance(type_, OptionalType):
        return None if item is None else _convert(item, type_.element, what)
    if isinstance(type_, SequenceType):
        if not isinstance(item, list | tuple):
            raise InvalidArgument(
                f"{what} must be a list, as it is {type_}; got {type(item).__name__}"
            )
        return [_convert(e, type_.element, f"element {i} of {what}") for i, e in enumerate(item)]
    if isinstance(type_, MapType):
        if not isinstance(item, Mapping):
            raise InvalidArgument(
                f"{what} must be a dict, as it is {type_}; got {type(item).__name__}"
            )
        keys = _tensor(list(item), type_.key, f"the keys of {what}").tolist()
        values = _convert(list(item.values()), type_.element, f"the values of {what}")
        return dict(zip(keys, values.tolist(), strict=True))
    return _tensor(item, type_.dtype if isinstance(type_, TensorType) else None, what)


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
        converted = array.astype(dtype, order="C")
    is_whole = dtype.kind in "iub" or "int" in dtype.name
    if is_whole and not np.array_equal(converted.astype(array.dtype), array):
        raise InvalidArgument(f"{what} holds numbers that {dtype} cannot")
    return converted


def _strings(item: Any, what: str) -> Array:
    """Any element counts as its `str`, as in ONNX Runtime: pandas leaves NaN and None in text."""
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
