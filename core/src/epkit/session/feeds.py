"""Checking what a user feeds, and bringing it into the one form that programs take."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from epkit.execution.traffic import NeedsTraffic
from epkit.memory.value import OrtValue
from epkit.session.conversions import converted, is_strings
from epkit.session.interface import NodeArg
from epkit_api import DeviceTensor, InvalidArgument, TensorType, Value
from epkit_api.contract.options import suggestion
from epkit_api.graph import OptionalType
from epkit_api.toolkit.columns import picked, picker, shape_of, where

_OBJECT = np.dtype(object)


class Feeds:
    """The inputs of one graph."""

    def __init__(self, inputs: Sequence[Value]) -> None:
        self._inputs = inputs
        self._has_optionals = any(isinstance(value.type, OptionalType) for value in inputs)
        # The elements of an array of objects have to be checked too.
        self._plain = [(v.name, None if v.dtype == _OBJECT else v.dtype, v) for v in inputs]
        self.names = [value.name for value in inputs]
        self.numbers = {name: index for index, name in enumerate(self.names)}
        shaped = where(value.shape is not None for value in inputs)
        shapes = [value.shape or () for value in picked(inputs, shaped)]
        dims = list(chain.from_iterable(shapes))
        self._shaped, self._ranks = picker(shaped), list(map(len, shapes))
        self._fixed = picker(where(isinstance(dim, int) for dim in dims))
        self._sizes = self._fixed(dims)

    def gather(self, feeds: Mapping[str, Any]) -> list[Any]:
        """One value for each input, in order. A feed is copied only if its form calls for it."""
        items = []
        for name, dtype, value in self._plain:
            item = feeds.get(name)
            if not (type(item) is np.ndarray and item.dtype is dtype and item.flags.carray):
                item = self._taken(item, value, feeds)
            items.append(item)
        if len(feeds) != len(items) or self._has_optionals:
            self._check_names(feeds)
        return items

    def one(self, index: int, feeds: Mapping[str, Any]) -> Any:
        """As one item of `gather`."""
        if self._has_optionals:
            self._check_names(feeds)
        value = self._inputs[index]
        return self._taken(feeds.get(value.name), value, feeds)

    def check_shapes(self, items: Sequence[Any]) -> None:
        shapes = list(map(shape_of, self._shaped(items)))
        has_ranks = list(map(len, shapes)) == self._ranks
        if has_ranks and self._fixed(list(chain.from_iterable(shapes))) == self._sizes:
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

    def _taken(self, fed: Any, value: Value, feeds: Mapping[str, Any]) -> Any:
        item = fed.item if isinstance(fed, OrtValue) else fed
        if isinstance(item, DeviceTensor) and item is not fed:
            if self._keeps_on_device(item, value):
                return item
        elif _is_ready(item, value):
            return item
        if value.name not in feeds and not isinstance(value.type, OptionalType):
            self._check_names(feeds)
            raise InvalidArgument(f"the input '{value.name}' is missing: expected {value.type}")
        return converted(fed, value.type, f"the input '{value.name}'")

    def _keeps_on_device(self, item: DeviceTensor, value: Value) -> bool:
        return False

    def _check_names(self, feeds: Mapping[str, Any]) -> None:
        names = self.numbers
        for name in feeds:
            if name not in names:
                raise InvalidArgument(f"the model has no input '{name}'. {suggestion(name, names)}")


class HostFeeds(Feeds):
    """The same, but a tensor on a device ends the attempt to run on the host alone."""

    def _keeps_on_device(self, item: DeviceTensor, value: Value) -> bool:
        raise NeedsTraffic


class DeviceFeeds(Feeds):
    """The same, but a tensor on a device stays there."""

    def _keeps_on_device(self, item: DeviceTensor, value: Value) -> bool:
        if not isinstance(value.type, TensorType):
            return False
        if (dtype := value.type.dtype) is not None and item.dtype != dtype:
            raise InvalidArgument(f"the input '{value.name}' must be {dtype}, got {item.dtype}")
        return True


def _is_ready(item: Any, value: Value) -> bool:
    """Read-only will do, as pandas gives, and so will the equal dtype of an unpickled array."""
    if type(item) is not np.ndarray or (dtype := value.dtype) is None or item.dtype != dtype:
        return False
    return (
        is_strings(item)
        if dtype.hasobject
        else (flags := item.flags).c_contiguous and flags.aligned
    )
