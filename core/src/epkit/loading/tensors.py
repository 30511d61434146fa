"""Constants from a model's tensors. Large ones stay where they lie."""

import math
import weakref
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from epkit.loading import encoding
from epkit.loading.external import ExternalData
from epkit.loading.limits import MAX_DENSIFIED_BYTES
from epkit.loading.names import quoted
from epkit.loading.protos import pb
from epkit.loading.raw import from_span
from epkit.loading.storage import Memory, Span
from epkit.loading.wire import LARGE_BYTES
from epkit_api.dims import MAX_SIZE
from epkit_api.errors import InvalidModel
from epkit_api.graph import MAX_RANK, Array, Constant, DType, dtype_from_onnx
from epkit_api.toolkit.raw import from_raw, is_stored_as_held, stored_bytes


class Tensors:
    def __init__(self, spans: Mapping[bytes, Span], external: ExternalData) -> None:
        self._spans, self.external = spans, external
        # Exporters write the same few small tensors thousands of times.
        self._small: dict[tuple[object, ...], Constant] = {}
        self.stored: weakref.WeakKeyDictionary[Constant, Span] = weakref.WeakKeyDictionary()
        """Where the bytes lie of each constant that is still in use and reads them on demand."""

    def dense(self, tensor: pb.TensorProto) -> Constant:
        try:
            return self._dense(tensor)
        except InvalidModel as error:
            raise InvalidModel(f"the tensor {quoted(tensor.name)}: {error}") from None

    def sparse(self, tensor: pb.SparseTensorProto) -> Constant:
        try:
            return self._sparse(tensor)
        except InvalidModel as error:
            raise InvalidModel(f"the sparse tensor {quoted(tensor.values.name)}: {error}") from None

    def _dense(self, tensor: pb.TensorProto) -> Constant:
        number, dims, raw = tensor.data_type, tensor.dims[:], tensor.raw_data
        is_external = tensor.data_location == pb.TensorProto.EXTERNAL
        key = (raw, number, *dims)
        if not is_external and key in self._small:
            return self._small[key]
        dtype, shape = dtype_from_onnx(number), _shape(dims)
        if not raw and not is_external:
            return Constant.of(encoding.from_typed_field(tensor, dtype, shape))
        if dtype.hasobject:
            raise InvalidModel("strings must be in string_data, not in raw or external data")
        needed = stored_bytes(dtype, math.prod(shape))
        span = self.external.span(tensor, needed) if is_external else self._spans.get(raw)
        length = len(raw) if span is None else span.length
        if length != needed:
            raise InvalidModel(f"it has {length} bytes, but {dtype}{list(shape)} needs {needed}")
        if span is not None:
            constant = _stored(span, dtype, shape)
            if constant.cost:
                self.stored[constant] = span
            return constant
        array = from_raw(np.frombuffer(raw, np.uint8), dtype, shape)
        return self._small.setdefault(key, Constant.of(array))

    def _sparse(self, tensor: pb.SparseTensorProto) -> Constant:
        values, shape = self._dense(tensor.values), _shape(tensor.dims[:])
        dense_bytes = math.prod(shape) * values.dtype.itemsize
        if dense_bytes > MAX_DENSIFIED_BYTES:
            raise InvalidModel(
                f"it is too large: the shape {list(shape)} needs {dense_bytes:,} bytes of memory, "
                f"and the limit is {MAX_DENSIFIED_BYTES:,}"
            )
        if len(values.shape) != 1 or values.size > math.prod(shape):
            raise InvalidModel(f"values of shape {list(values.shape)} do not fit {list(shape)}")
        positions = np.empty(0, np.int64)
        if values.size:
            positions = _positions(self._dense(tensor.indices), values.size, shape)
        load = partial(_densified, values, positions, shape)
        if dense_bytes < LARGE_BYTES:
            return Constant.of(load())
        return Constant(values.dtype, shape, load, object())


def _shape(dims: Sequence[int]) -> tuple[int, ...]:
    if len(dims) > MAX_RANK:
        raise InvalidModel(f"it has rank {len(dims)}, and the limit is {MAX_RANK}")
    if dims and min(dims) < 0:
        raise InvalidModel(f"its shape {dims} has a negative size")
    # numpy cannot hold even an empty array whose other axes are this long.
    if math.prod(filter(None, dims)) > MAX_SIZE:
        raise InvalidModel(f"its shape {dims} is too large for any machine's memory")
    return tuple(dims)


def _stored(span: Span, dtype: DType, shape: tuple[int, ...]) -> Constant:
    if span.length < LARGE_BYTES:
        return Constant.of(from_span(span, dtype, shape).copy())
    constant = Constant.derived(dtype, shape, from_span, span, dtype, shape)
    in_place = isinstance(span.storage, Memory) and is_stored_as_held(dtype)
    if in_place and from_span(span, dtype, shape).flags.aligned:
        constant.cost = 0
    return constant


def _positions(indices: Constant, count: int, shape: tuple[int, ...]) -> Array:
    """Flat positions, from flat indices or from one row of coordinates for each value."""
    if indices.dtype.kind != "i" or indices.shape not in ((count,), (count, len(shape))):
        raise InvalidModel(
            f"its indices are {indices.dtype}{list(indices.shape)}, "
            f"expected int64[{count}] or int64[{count}, {len(shape)}]"
        )
    sizes = shape if len(indices.shape) == 2 else (math.prod(shape),)
    rows = indices.read().reshape(count, len(sizes)).astype(np.int64)
    if ((rows < 0) | (rows >= np.array(sizes, np.int64))).any():
        raise InvalidModel(f"an index is out of range for the shape {list(shape)}")
    strides = [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
    positions: Array = rows @ np.array(strides, np.int64)
    if len(np.unique(positions)) < count:
        raise InvalidModel("an index appears twice")
    return positions


def _densified(values: Constant, positions: Array, shape: tuple[int, ...]) -> Array:
    dtype = values.dtype
    dense = np.full(shape, "", dtype) if dtype.hasobject else np.zeros(shape, dtype)
    dense.reshape(-1)[positions] = values.read()
    return dense
