"""What ONNX's own schemas say of an operator: its attributes, arity and type constraints."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import onnx
from onnx.defs import OpSchema

from epkit_api.errors import InvalidModel
from epkit_api.graph import DType, MapType, Node, SequenceType, TensorType, dtype_from_onnx
from epkit_api.records import record

TRAINING = "ai.onnx.preview.training"

_TENSOR_DTYPES = {
    str(TensorType(dtype)): dtype
    for dtype in map(dtype_from_onnx, filter(None, onnx.TensorProto.DataType.values()))
}
_KINDS: dict[type, str] = {TensorType: "tensor", SequenceType: "sequence", MapType: "map"}


class _Parameter(NamedTuple):
    name: str
    constraint: str | None
    """Parameters with the same constraint have the same type."""
    dtypes: frozenset[DType]
    required: bool
    kinds: frozenset[str]
    """What it takes, inside an optional or not: `tensor`, `sequence` or `map`."""


@record
class Schema:
    onnx: OpSchema
    defaults: Mapping[str, Any]
    attribute_types: Mapping[str, int]
    required_attributes: frozenset[str]
    inputs: tuple[_Parameter, ...]
    outputs: tuple[_Parameter, ...]

    def check_dtypes(self, node: Node) -> dict[str | None, DType]:
        """Check the inputs against the type constraints, and return the dtype of each."""
        chosen: dict[str | None, DType] = {}
        for index, value in enumerate(node.inputs):
            if value is None or index >= self.onnx.max_input:
                continue
            parameter, dtype = self.inputs[min(index, len(self.inputs) - 1)], value.dtype
            kind = _KINDS.get(type(value.type))
            if kind and kind not in parameter.kinds:
                kinds = " or ".join(sorted(parameter.kinds))
                raise InvalidModel(f"{node}: '{value.name}' must be a {kinds}, but is {value.type}")
            if dtype is None:
                continue
            if parameter.dtypes and dtype not in parameter.dtypes:
                allowed = ", ".join(sorted(map(str, parameter.dtypes)))
                raise InvalidModel(f"{node}: '{value.name}' is {dtype}, expected one of {allowed}")
            if parameter.constraint and chosen.setdefault(parameter.constraint, dtype) != dtype:
                other = chosen[parameter.constraint]
                raise InvalidModel(
                    f"{node}: '{value.name}' is {dtype}, but must match an input that is {other}"
                )
        return chosen

    def output_dtype(self, index: int, chosen: Mapping[str | None, DType]) -> DType | None:
        parameter = self.outputs[min(index, len(self.outputs) - 1)]
        if len(parameter.dtypes) == 1 and parameter.constraint not in chosen:
            return next(iter(parameter.dtypes))
        return chosen.get(parameter.constraint)


@functools.lru_cache(maxsize=4096)
def schema_of(domain: str, op_type: str, version: int) -> Schema | None:
    """The schema in force at an opset version, or None if ONNX has none."""
    if not onnx.defs.has(op_type, version, domain):
        return None
    own = onnx.defs.get_schema(op_type, version, domain)
    newest = onnx.defs.get_schema(op_type, domain)
    # Exporters use types that a later version allows, and nothing is ambiguous about those.
    later = {p.name: p.types for p in newest.inputs}
    return Schema(
        onnx=own,
        defaults=_defaults(own),
        attribute_types={name: _number(a.type) for name, a in own.attributes.items()},
        required_attributes=frozenset(name for name, a in own.attributes.items() if a.required),
        inputs=tuple(_parameter(p, later.get(p.name, set())) for p in own.inputs),
        outputs=tuple(_parameter(p, later.get(p.name, set())) for p in own.outputs),
    )


@functools.lru_cache(maxsize=4096)
def newest_defaults(domain: str, op_type: str) -> Mapping[str, Any]:
    known = onnx.defs.has(op_type, domain)
    return _defaults(onnx.defs.get_schema(op_type, domain)) if known else {}


def _parameter(formal: OpSchema.FormalParameter, also: set[str]) -> _Parameter:
    dtypes = frozenset(
        _TENSOR_DTYPES[name] for name in formal.types | also if name in _TENSOR_DTYPES
    )
    constraint = formal.type_str if formal.is_homogeneous else None
    required = formal.option == OpSchema.FormalParameterOption.Single
    kinds = frozenset(map(_kind, formal.types | also))
    return _Parameter(formal.name, constraint, dtypes, required, kinds)


def _kind(type_name: str) -> str:
    kind = type_name.removeprefix("optional(").partition("(")[0]
    return "sequence" if kind == "seq" else kind


def _defaults(schema: OpSchema) -> dict[str, Any]:
    protos = {name: attribute.default_value for name, attribute in schema.attributes.items()}
    return {
        name: _plain(onnx.helper.get_attribute_value(proto))
        for name, proto in protos.items()
        if proto.type
    }


def _number(attribute_type: Any) -> int:
    return int(attribute_type)  # onnx's stubs do not say that the enum converts


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_plain, value))
    return value.decode() if isinstance(value, bytes) else value
