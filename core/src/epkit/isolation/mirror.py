"""Graphs and the contract's records as plain data, and back.

Nodes, values and symbols compare by identity, and a provider may remember them from one call to
the next. So each is sent once, and its twin in the child lives as long as it does. Weights stay
behind until the child reads them.
"""

import dataclasses
import enum
import functools
import itertools
import operator
import weakref
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from epkit_api import (
    Array,
    Compatibility,
    Constant,
    DeviceType,
    Graph,
    HardwareDevice,
    MemoryInfo,
    ModelMetadata,
    Node,
    ProviderConfig,
    ProviderDevice,
    Rates,
    TensorType,
    Value,
)
from epkit_api.dims import Dim, Expr, Symbol, broadcast, maximum, minimum, product, total
from epkit_api.dims.expr import Applied
from epkit_api.graph import MapType, OptionalType, SequenceType, dtype_from_onnx, dtype_to_onnx
from epkit_api.toolkit.worker import Call, Handle, Process, Worker

_SENT_AT_ONCE_BYTES = 512
_CLASSES: dict[str, Callable[..., object]] = {
    kind.__name__: kind
    for kinds in (
        (Graph, Node, Value, ModelMetadata, TensorType, SequenceType, OptionalType, MapType),
        (ProviderConfig, ProviderDevice, HardwareDevice, MemoryInfo, DeviceType, Compatibility),
    )
    for kind in kinds
}
_FUNCTIONS: dict[str, Callable[[Dim, Dim], Dim]] = {
    "floordiv": operator.floordiv,
    "min": minimum,
    "max": maximum,
    "broadcast": broadcast,
}


def flattened(item: Any, special: Callable[[Any], list[Any] | None] = lambda _: None) -> Any:
    """A scalar as it is, and all else as a list that starts with a tag."""
    if item is None or isinstance(item, int | float | str | bytes | np.ndarray | np.generic):
        return item
    if own := special(item):
        return own
    if isinstance(item, Rates):
        return None  # they say nothing of the way to another process
    if isinstance(item, tuple | list):
        return ["tuple", *[flattened(element, special) for element in item]]
    if isinstance(item, Mapping):
        return ["dict", *[flattened(pair, special) for pair in item.items()]]
    if isinstance(item, np.dtype):
        return ["dtype", dtype_to_onnx(item)]
    if isinstance(item, enum.Enum):
        return ["enum", type(item).__name__, item.value]
    return _record(item, special)


def restored(item: Any, special: Callable[[str, list[Any]], object] | None = None) -> Any:
    if not isinstance(item, list):
        return item
    tag, *parts = item
    parts = [restored(part, special) for part in parts]
    if tag in ("tuple", "dict"):
        return (tuple if tag == "tuple" else dict)(parts)
    if tag == "dtype":
        return dtype_from_onnx(parts[0])
    if tag == "enum":
        return _CLASSES[parts[0]](parts[1])
    if special is None or tag in _CLASSES:
        kind = _CLASSES[tag]
        return kind(**dict(zip(_field_names(kind), parts, strict=True)))
    return special(tag, parts)


def _record(item: object, special: Callable[[Any], list[Any] | None]) -> list[Any]:
    kind = next((base for base in type(item).__mro__ if _CLASSES.get(base.__name__) is base), None)
    if kind is None:
        raise TypeError(f"a {type(item).__name__} cannot be sent to another process")
    return [kind.__name__, *[flattened(getattr(item, n), special) for n in _field_names(kind)]]


@functools.cache
def _field_names(kind: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)]


class Originals:
    """The caller's side. Use it only during a turn of its worker."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._handles: weakref.WeakKeyDictionary[object, Handle] = weakref.WeakKeyDictionary()
        self._streams: dict[np.random.RandomState, Handle] = {}  # these take no weak reference
        self._weights: weakref.WeakValueDictionary[int, Constant] = weakref.WeakValueDictionary()
        self._alike: weakref.WeakValueDictionary[Hashable, Constant] = weakref.WeakValueDictionary()

    def describe(self, graph: Graph, process: Process) -> tuple[list[Any], list[Handle]]:
        """What `rebuilt` needs, and the handles that it makes."""
        new: dict[Handle, list[Any]] = {}
        flat = flattened(graph, functools.partial(self._special, process, new))
        return [[[handle.key, parts] for handle, parts in new.items()], flat], list(new)

    def read(self, key: int) -> Array:
        return self._weights[key].read()

    def _special(
        self, process: Process, new: dict[Handle, list[Any]], item: object
    ) -> list[Any] | None:
        special = functools.partial(self._special, process, new)
        if isinstance(item, Expr):
            return ["sum", flattened(list(item.terms.items()), special)]
        if isinstance(item, Applied):
            return ["call", item.function, flattened((item.left, item.right), special)]
        if not isinstance(item, Value | Node | Constant | Symbol | np.random.RandomState):
            return None
        handle = self._handle(item)
        if handle not in new and not process.holds(handle):
            new[handle] = self._definition(item, special)
        return ["twin", handle.key]

    def _handle(self, item: object) -> Handle:
        table: Any = self._streams if isinstance(item, np.random.RandomState) else self._handles
        handle: Handle | None = table.get(item)
        if handle is None:
            handle = table[item] = self._worker.handle()
        return handle

    def _definition(self, item: object, special: Callable[[Any], list[Any] | None]) -> list[Any]:
        if isinstance(item, Symbol):
            return ["symbol", item.name, item.low, item.high]
        if isinstance(item, np.random.RandomState):
            return ["stream", flattened(item.get_state())]
        if not isinstance(item, Constant):
            return _record(item, special)
        origin = flattened(item.origin, special)
        if not item.cost and item.size * item.dtype.itemsize <= _SENT_AT_ONCE_BYTES:
            return ["array", origin, item.read()]
        key = self._handle(item).key
        self._weights[key] = item
        alike = self._handle(self._alike.setdefault(item.key, item)).key
        return ["weight", origin, *map(flattened, (item.dtype, item.shape)), item.cost, key, alike]


def rebuilt(description: list[Any], call: Call) -> Graph:
    """The child's twin of a graph."""
    definitions, flat = description
    special = functools.partial(_twin, call)
    for key, parts in definitions:
        if key not in call.objects:  # a call that failed may have made it
            call.objects[key] = restored(parts, special)
    graph: Graph = restored(flat, special)
    return graph


def _twin(call: Call, tag: str, parts: list[Any]) -> object:
    if tag == "twin":
        return call.objects[parts[0]]
    if tag == "symbol":
        return Expr({(Symbol(*parts),): 1})
    if tag == "call":
        return _FUNCTIONS[parts[0]](*parts[1])
    if tag == "sum":
        return total(product(itertools.chain(atoms, [factor])) for atoms, factor in parts[0])
    if tag == "stream":
        stream = np.random.RandomState()
        stream.set_state(parts[0])
        return stream
    if tag == "array":
        constant = Constant.of(parts[1])
    else:
        dtype, shape, cost, key, alike = parts[1:]
        load = functools.partial(call.ask, key)
        constant = Constant(dtype, shape, load, ("isolated", alike), max(cost, 1))
    constant.origin = parts[0]
    return constant
