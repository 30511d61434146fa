"""Types, tensors and attributes as ONNX's protobuf messages."""

from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any, cast

from onnx import AttributeProto, GraphProto, TensorProto, TypeProto

from epkit_api.dims import Expr, as_symbol
from epkit_api.graph import (
    Array,
    Constant,
    DType,
    ElementType,
    Graph,
    MapType,
    OptionalType,
    SequenceType,
    TensorType,
    Type,
    dtype_to_onnx,
)
from epkit_api.toolkit.raw import to_raw

# The last element type that each IR version knows.
_LAST_TYPES = {
    3: ElementType.COMPLEX128,
    4: ElementType.BFLOAT16,
    9: ElementType.FLOAT8E5M2FNUZ,
    10: ElementType.INT4,
    11: ElementType.FLOAT4E2M1,
    12: ElementType.FLOAT8E8M0,
    13: ElementType.INT2,
    14: ElementType.FLOAT6E3M2,
}
_IR_WITH_OPTIONALS = 8

_KINDS = (
    (Integral, AttributeProto.INT, AttributeProto.INTS),
    (Real, AttributeProto.FLOAT, AttributeProto.FLOATS),
    (str | bytes, AttributeProto.STRING, AttributeProto.STRINGS),
    (Constant, AttributeProto.TENSOR, AttributeProto.TENSORS),
    (Graph, AttributeProto.GRAPH, AttributeProto.GRAPHS),
    (Type, AttributeProto.TYPE_PROTO, AttributeProto.TYPE_PROTOS),
)


def tensor_proto(array: Array, name: str = "") -> TensorProto:
    """As `numpy_helper.from_array`, which in an older onnx takes no type of ml_dtypes."""
    proto = TensorProto(name=name or None, data_type=dtype_to_onnx(array.dtype), dims=array.shape)
    if array.dtype.hasobject:
        proto.string_data.extend(map(_encoded, array.flat))
    else:
        proto.raw_data = to_raw(array).tobytes()
    return proto


class UniqueNames:
    def __init__(self) -> None:
        self._next_suffix: dict[str, int] = {}

    def claim(self, wanted: str) -> str:
        """`wanted` if it is still free, or else `wanted` with a number."""
        name = wanted
        while name in self._next_suffix:
            self._next_suffix[wanted] += 1
            name = f"{wanted}_{self._next_suffix[wanted]}"
        self._next_suffix[name] = 0
        return name


class ProtoWriter:
    """Fills in the messages of one model, and notes the IR version that they need."""

    def __init__(self) -> None:
        self.ir_version = min(_LAST_TYPES)
        self._dim_names = UniqueNames()
        self._dims: dict[Expr, str] = {}

    def need(self, ir_version: int) -> None:
        self.ir_version = max(self.ir_version, ir_version)

    def type(self, proto: TypeProto, type_: Type | None) -> None:
        """What is not known is left unset."""
        match type_:
            case TensorType(dtype, shape) if dtype is not None:
                proto.tensor_type.elem_type = self._element_type(dtype)
                if shape is not None:
                    proto.tensor_type.shape.SetInParent()
                for dim in shape or ():
                    if isinstance(dim, Expr):
                        proto.tensor_type.shape.dim.add(dim_param=self._dim_name(dim))
                    else:
                        proto.tensor_type.shape.dim.add(dim_value=dim)
            case SequenceType(element):
                self.type(proto.sequence_type.elem_type, element)
            case OptionalType(element):
                self.need(_IR_WITH_OPTIONALS)
                self.type(proto.optional_type.elem_type, element)
            case MapType(key, element):
                proto.map_type.key_type = self._element_type(key)
                self.type(proto.map_type.value_type, element)

    def tensor(self, constant: Constant, name: str = "") -> TensorProto:
        self._element_type(constant.dtype)
        return tensor_proto(constant.read(), name)

    def attribute(
        self,
        proto: AttributeProto,
        value: Any,
        kind: int | None,
        write_graph: Callable[[GraphProto, Graph], None],
    ) -> None:
        """`kind` is the type that the operator's schema gives the attribute, if it has one."""
        proto.type = cast("AttributeProto.AttributeType", kind or _kind(value))
        match proto.type:
            case AttributeProto.INT:
                proto.i = int(value)
            case AttributeProto.INTS:
                proto.ints.extend(value)
            case AttributeProto.FLOAT:
                proto.f = value
            case AttributeProto.FLOATS:
                proto.floats.extend(value)
            case AttributeProto.STRING:
                proto.s = _encoded(value)
            case AttributeProto.STRINGS:
                proto.strings.extend(map(_encoded, value))
            case AttributeProto.TENSOR:
                proto.t.CopyFrom(self.tensor(value))
            case AttributeProto.TENSORS:
                proto.tensors.extend(map(self.tensor, value))
            case AttributeProto.GRAPH:
                write_graph(proto.g, value)
            case AttributeProto.GRAPHS:
                for graph in value:
                    write_graph(proto.graphs.add(), graph)
            case AttributeProto.TYPE_PROTO:
                self.type(proto.tp, value)
            case AttributeProto.TYPE_PROTOS:
                for type_ in value:
                    self.type(proto.type_protos.add(), type_)

    def _element_type(self, dtype: DType) -> int:
        number = dtype_to_onnx(dtype)
        newest = max(_LAST_TYPES)
        self.need(next((ir for ir, last in _LAST_TYPES.items() if number <= last), newest))
        return number

    def _dim_name(self, dim: Expr) -> str:
        """One name for each distinct size, the same at every export."""
        if dim not in self._dims:
            bare = as_symbol(dim)
            label = bare.name if bare and bare.name not in ("", "?", "-1") else "dim"
            self._dims[dim] = self._dim_names.claim(label)
        return self._dims[dim]


def _kind(value: object) -> int:
    is_list = isinstance(value, tuple | list)
    items: Sequence[object] = value if isinstance(value, tuple | list) else (value,)
    for classes, one, many in _KINDS:
        if all(isinstance(item, classes) for item in items):
            return many if is_list else one
    raise TypeError(f"{value!r} cannot be the value of an attribute")


def _encoded(text: str | bytes) -> bytes:
    return text if isinstance(text, bytes) else text.encode(errors="surrogateescape")
