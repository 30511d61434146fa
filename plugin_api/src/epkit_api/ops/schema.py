"""What ONNX's own schemas say of an operator: its attributes, arity and type constraints."""

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from epkit_api.errors import InvalidModel
from epkit_api.graph import DType, MapType, Node, SequenceType, TensorType
from epkit_api.graph.elements import ELEMENT_NUMBERS, DTypes
from epkit_api.ops.schema_table import Entry, entry_of
from epkit_api.records import record

if TYPE_CHECKING:
    from onnx.defs import OpSchema

TRAINING = "ai.onnx.preview.training"

_KINDS: dict[type, str] = {TensorType: "tensor", SequenceType: "sequence", MapType: "map"}


class _Parameter(NamedTuple):
    name: str
    constraint: str | None
    """Parameters with the same constraint have the same type."""
    dtypes: DTypes
    required: bool
    kinds: frozenset[str]
    """What it takes, inside an optional or not: `tensor`, `sequence` or `map`."""
    is_variadic: bool


@record
class Schema:
    domain: str
    op_type: str
    since_version: int
    min_input: int
    max_input: int
    max_output: int
    defaults: Mapping[str, Any]
    attribute_types: Mapping[str, int]
    required_attributes: frozenset[str]
    inputs: tuple[_Parameter, ...]
    outputs: tuple[_Parameter, ...]

    @property
    def onnx(self) -> "OpSchema | None":
        """All of it, which is slow to get. None if the installed onnx is older than it."""
        from onnx import defs

        query = self.op_type, self.since_version, self.domain
        found = defs.get_schema(*query) if defs.has(*query) else None
        return found if found and found.since_version == self.since_version else None

    def check_dtypes(self, node: Node) -> dict[str | None, DType]:
        """Check the inputs against the type constraints, and return the dtype of each."""
        chosen: dict[str | None, DType] = {}
        parameters = self.inputs
        if (more := min(len(node.inputs), self.max_input) - len(parameters)) > 0:
            parameters += parameters[-1:] * more
        for value, parameter in zip(node.inputs, parameters, strict=False):
            if value is None:
                continue
            kind, dtype = _KINDS.get(type(value.type)), value.dtype
            if kind and kind not in parameter.kinds:
                kinds = " or ".join(sorted(parameter.kinds))
                raise InvalidModel(f"{node}: '{value.name}' must be a {kinds}, but is {value.type}")
            if dtype is None:
                continue
            if dtype not in parameter.dtypes and parameter.dtypes:
                allowed = ", ".join(sorted(map(str, parameter.dtypes)))
                raise InvalidModel(f"{node}: '{value.name}' is {dtype}, expected one of {allowed}")
            if parameter.constraint and chosen.setdefault(parameter.constraint, dtype) != dtype:
                other = chosen[parameter.constraint]
                raise InvalidModel(
                    f"{node}: '{value.name}' is {dtype}, but must match an input that is {other}"
                )
        return chosen

    def output_dtype(self, index: int, chosen: Mapping[str | None, DType]) -> DType | None:
        parameter = self.outputs[index if index < len(self.outputs) else -1]
        if parameter.constraint not in chosen and len(parameter.dtypes) == 1:
            return next(iter(parameter.dtypes), None)
        return chosen.get(parameter.constraint)


@functools.lru_cache(maxsize=4096)
def schema_of(domain: str, op_type: str, version: int) -> Schema | None:
    """The schema in force at an opset version, or None if ONNX has none."""
    own, newest = entry_of(domain, op_type, version), entry_of(domain, op_type, None)
    if own is None or newest is None:
        return None
    # Exporters use types that a later version allows, and nothing is ambiguous about those.
    later = {name: newest.types[constraint] for name, constraint, *_ in newest.inputs}

    def parameter(name: str, constraint: str, option: str, is_homogeneous: bool) -> _Parameter:
        dtypes, kinds = _allowed(f"{own.types[constraint]} {later.get(name, '')}")
        shared = constraint if is_homogeneous else None
        return _Parameter(name, shared, dtypes, option == "Single", kinds, option == "Variadic")

    return Schema(
        domain=domain,
        op_type=op_type,
        since_version=own.since_version,
        min_input=own.min_input,
        max_input=own.max_input,
        max_output=own.max_output,
        defaults=_defaults(own),
        attribute_types={name: kind for name, (kind, _, _) in own.attributes.items()},
        required_attributes=frozenset(k for k, (_, is_so, _) in own.attributes.items() if is_so),
        inputs=tuple(parameter(*formal) for formal in own.inputs),
        outputs=tuple(parameter(*formal) for formal in own.outputs),
    )


@functools.lru_cache(maxsize=4096)
def newest_schema(domain: str, op_type: str) -> Schema | None:
    newest = entry_of(domain, op_type, None)
    return newest and schema_of(domain, op_type, newest.since_version)


@functools.lru_cache(maxsize=4096)
def newest_defaults(domain: str, op_type: str) -> Mapping[str, Any]:
    newest = entry_of(domain, op_type, None)
    return _defaults(newest) if newest else {}


@functools.lru_cache(maxsize=4096)
def _allowed(types: str) -> tuple[DTypes, frozenset[str]]:
    """The dtypes of the tensors among these, and the kinds of them all."""
    names = set(types.split())
    return DTypes(" ".join(names & ELEMENT_NUMBERS.keys())), frozenset(map(_kind, names))


def _kind(type_name: str) -> str:
    kind, has_parts, _ = type_name.removeprefix("optional(").partition("(")
    return ("sequence" if kind == "seq" else kind) if has_parts else "tensor"


def _defaults(entry: Entry) -> dict[str, Any]:
    return {
        name: tuple(default) if isinstance(default, list) else default
        for name, (_, _, default) in entry.attributes.items()
        if default is not None
    }
