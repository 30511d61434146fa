"""The types that a model declares for its values."""

from epkit.loading.names import quoted, text
from epkit.loading.protos import pb
from epkit_api.dims import MAX_SIZE, Dim, Expr, symbol
from epkit_api.errors import InvalidModel
from epkit_api.graph import (
    MAX_RANK,
    MapType,
    OptionalType,
    SequenceType,
    TensorType,
    Type,
    dtype_from_onnx,
)

_ANONYMOUS = ("", "?", "-1")
"""Names of dimensions that say only that the size is unknown."""


class DeclaredTypes:
    """Reads types, with one symbol for each name of a dimension."""

    def __init__(self) -> None:
        self._symbols: dict[str, Expr] = {}
        self._hints: dict[bytes, Type | None] = {}
        self._fresh_symbols = 0

    def of_input(self, info: pb.ValueInfoProto) -> Type | None:
        try:
            return self.read(info.type)
        except InvalidModel as error:
            raise InvalidModel(f"the input {quoted(info.name)}: {error}") from None

    def hint(self, proto: pb.TypeProto) -> Type | None:
        """The type of a computed value, on which nothing depends: None if it makes no sense."""
        key = proto.SerializeToString()
        if key in self._hints:
            return self._hints[key]
        before = self._fresh_symbols
        try:
            type_ = self.read(proto)
        except InvalidModel:
            type_ = None
        if self._fresh_symbols == before:
            self._hints[key] = type_
        return type_

    def read(self, proto: pb.TypeProto) -> Type | None:
        match proto.WhichOneof("value"):
            case "tensor_type":
                return self._tensor(proto.tensor_type)
            case "sparse_tensor_type":
                return self._tensor(proto.sparse_tensor_type)
            case "sequence_type":
                return SequenceType(self.read(proto.sequence_type.elem_type))
            case "optional_type":
                return OptionalType(self.read(proto.optional_type.elem_type))
            case "map_type":
                key = dtype_from_onnx(proto.map_type.key_type)
                return MapType(key, self.read(proto.map_type.value_type))
        return None

    def _tensor(self, proto: pb.TypeProto.Tensor | pb.TypeProto.SparseTensor) -> TensorType:
        dtype = dtype_from_onnx(proto.elem_type) if proto.elem_type else None
        if not proto.HasField("shape"):
            return TensorType(dtype)
        dims = proto.shape.dim
        if len(dims) > MAX_RANK:
            raise InvalidModel(f"it has rank {len(dims)}, and the limit is {MAX_RANK}")
        return TensorType(dtype, tuple([self._dim(dim) for dim in dims[:]]))

    def _dim(self, dim: pb.TensorShapeProto.Dimension) -> Dim:
        size = dim.dim_value
        if size > MAX_SIZE:
            raise InvalidModel(f"its size {size} is too large for any machine's memory")
        if size > 0 or (size == 0 and dim.HasField("dim_value")):
            return size
        name = text(dim.dim_param)
        if name in _ANONYMOUS:
            self._fresh_symbols += 1
            return symbol(name)
        if name not in self._symbols:
            self._symbols[name] = symbol(name)
        return self._symbols[name]
