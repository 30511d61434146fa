"""Plans as bytes: a pickle that can name nothing but what is marked `storable`.

Classes go by name and never reach the pickle's stack, where it could change them. Arrays lie
behind the pickle, each once.
"""

import copyreg
import functools
import importlib
import io
import pickle
import struct
import sys
import types
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from epkit_api import Array, Constant, Graph, ModelMetadata, Node, TensorType, Value
from epkit_api.dims import Condition, Expr, Facts, Symbol, compile_dims
from epkit_api.dims.expr import Applied
from epkit_api.dims.facts import Complaint
from epkit_api.graph import (
    DType,
    MapType,
    OptionalType,
    SequenceType,
    dtype_from_onnx,
    dtype_to_onnx,
)
from epkit_api.storing import is_storable, storable
from epkit_api.toolkit.host_memory import ALIGNMENT, empty_bytes

MAX_ARRAY_BYTES = 32 << 20
"""Weights have recipes. Writing more than this beside those would slow the first start."""

_LENGTH = struct.Struct("<Q")
_FIELDS: dict[type, tuple[str, ...]] = {
    Applied: ("function", "left", "right", "low", "high"),
    Expr: ("terms",),
    Graph: ("inputs", "outputs", "nodes", "name"),
    Node: tuple(Node.__dataclass_fields__),
    Symbol: ("name", "low", "high"),
    TensorType: ("dtype", "shape"),
    Value: tuple(Value.__dataclass_fields__),
}
"""The classes that are made again from these members, in this order."""

for _kind in (*_FIELDS, Complaint, Condition, Facts, MapType, ModelMetadata, OptionalType):
    storable(_kind)
for _item in (SequenceType, compile_dims, dtype_from_onnx):
    storable(_item)


class Unstorable(Exception):
    """Something in a plan has no stored form."""


class Pickled(NamedTuple):
    data: bytes
    members: Mapping[type, Sequence[Any]]
    """The objects in it, of each storable class that has no table here."""


def pickled(item: object, surroundings: Mapping[str, object]) -> Pickled:
    """The objects of `surroundings` are stored as their names."""
    file = io.BytesIO()
    pickler = _Pickler(file, surroundings)
    pickler.dump(item)
    return Pickled(
        b"".join([_LENGTH.pack(file.tell()), file.getbuffer(), *pickler.arrays]), pickler.members
    )


def unpickled(data: bytes, surroundings: Mapping[str, object], packages: Collection[str]) -> Any:
    """It imports modules of these packages only."""
    end = _LENGTH.size + _LENGTH.unpack_from(data)[0]
    arrays = empty_bytes(len(data) - end)
    arrays[:] = np.frombuffer(data, np.uint8, offset=end)
    arrays.flags.writeable = False
    return _Unpickler(data[_LENGTH.size : end], surroundings, arrays, packages).load()


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, surroundings: Mapping[str, object]) -> None:
        super().__init__(file, 5)
        self._names = {id(item): name for name, item in surroundings.items()}
        self._offsets: dict[bytes, int] = {}
        self._end = 0
        self.arrays: list[bytes] = []
        self.members = defaultdict[type, list[Any]](list)

    def reducer_override(self, item: Any) -> Any:
        """It is not asked about numbers, strings and the built-in containers."""
        kind = type(item)
        if fields := _FIELDS.get(kind):
            return _made, (_name_of(kind), *[getattr(item, name) for name in fields])
        if id(item) in self._names:
            return _surrounding, (self._names[id(item)],)
        if kind is types.FunctionType:
            return _function(item)
        if kind is Constant:
            return _constant(item)
        if kind is np.ndarray:
            return self._array(item)
        if is_storable(kind):
            self.members[kind].append(item)
            maker, arguments, *state = item.__reduce_ex__(5)
            if maker is copyreg.__newobj__:  # type: ignore[attr-defined]
                return _blank, (_name_of(kind), *arguments[1:]), *state
            return maker, arguments, *state
        return _other(item)

    def _array(self, array: Array) -> Any:
        if array.dtype.kind == "O":
            return _objects, (array.ravel().tolist(), array.shape)
        if self._end + array.nbytes > MAX_ARRAY_BYTES:
            raise Unstorable("too many of its tensors have no recipe")
        data = array.tobytes()
        if data not in self._offsets:
            padding = bytes(-len(data) % ALIGNMENT)
            self._offsets[data] = self._end
            self._end += len(data) + len(padding)
            self.arrays += data, padding
        return _array, (array.shape, array.dtype, self._offsets[data])


def _function(function: types.FunctionType) -> Any:
    if is_storable(function):
        return NotImplemented
    if hasattr(function, "dims"):
        return compile_dims, (function.dims,)
    raise Unstorable(f"{function.__qualname__} is not storable")


def _constant(constant: Constant) -> Any:
    recipe = constant.recipe
    if recipe and is_storable(recipe.func):
        return _derived, (constant.cost, constant.dtype, constant.shape, recipe.func, *recipe.args)
    if constant.size * constant.dtype.itemsize > MAX_ARRAY_BYTES:
        raise Unstorable(f"{constant} has no recipe")
    return _held, (constant.read(),)


def _other(item: Any) -> Any:
    if isinstance(item, np.dtype):
        return dtype_from_onnx, (dtype_to_onnx(item),)
    if isinstance(item, np.generic):
        return _scalar, (np.asarray(item),)
    if isinstance(item, functools.partial):
        return _partial, (item.func, item.args, item.keywords)
    if isinstance(item, range):
        return _range, (item.start, item.stop, item.step)
    raise Unstorable(f"{type(item).__qualname__} is not storable")


def _name_of(kind: type) -> str:
    """Interned, so that the pickle holds it once."""
    return sys.intern(f"{kind.__module__} {kind.__qualname__}")


class _Unpickler(pickle.Unpickler):
    def __init__(
        self,
        data: bytes,
        surroundings: Mapping[str, object],
        arrays: Array,
        packages: Collection[str],
    ) -> None:
        super().__init__(io.BytesIO(data))
        self._find = find = functools.cache(functools.partial(_find, packages))
        self._own: dict[object, Callable[..., Any]] = {
            _surrounding: lambda name: surroundings[name],
            _array: lambda shape, dtype, offset: _view(arrays, shape, dtype, offset),
            _made: lambda name, *members: find(name)(*members),
            _blank: lambda name, *members: find(name).__new__(find(name), *members),
        }

    def find_class(self, module: str, name: str) -> Any:
        found = self._find(f"{module} {name}")
        if not isinstance(found, types.FunctionType):
            raise pickle.UnpicklingError(f"{name} is no function")
        return self._own.get(found, found)


def _find(packages: Collection[str], full_name: str) -> Any:
    module, name = full_name.split(" ")
    if any(module.startswith(f"{package}.") for package in packages):
        importlib.import_module(module)
    found = vars(sys.modules[module]).get(name) if module in sys.modules else None
    if not is_storable(found):
        raise pickle.UnpicklingError(f"{module}.{name} is not storable")
    return found


def _view(arrays: Array, shape: tuple[int, ...], dtype: DType, offset: int) -> Array:
    if not isinstance(dtype, np.dtype) or dtype.hasobject:
        raise pickle.UnpicklingError("bytes cannot be objects")
    return np.ndarray(shape, dtype, arrays, offset)


@storable
def _surrounding() -> None:
    """This and the next three are only names, to which the unpickler gives its own meaning."""


@storable
def _array() -> None: ...


@storable
def _made() -> None: ...


@storable
def _blank() -> None: ...


@storable
def _derived(cost: int, *recipe: Any) -> Constant:
    constant = Constant.derived(*recipe)
    constant.cost = cost
    return constant


@storable
def _held(array: Array) -> Constant:
    return Constant.of(array)


@storable
def _objects(items: list[object], shape: tuple[int, ...]) -> Array:
    return np.fromiter(items, object, len(items)).reshape(shape)


@storable
def _scalar(array: Array) -> Any:
    return array[()]


@storable
def _partial(function: Callable[..., Any], arguments: Any, keywords: Any) -> Any:
    return functools.partial(function, *arguments, **keywords)


@storable
def _range(start: int, stop: int, step: int) -> range:
    return range(start, stop, step)
