"""Holds a node's attributes, variadic inputs and outputs against its operator's schema."""

import functools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from epkit.loading.names import quoted
from epkit.loading.protos import pb
from epkit_api.errors import InvalidModel
from epkit_api.graph import Constant, Graph, MapType, Node, OptionalType, SequenceType, TensorType
from epkit_api.ops import definition_of, schema_of
from epkit_api.ops.schema import Schema, newest_schema


class _Kind(NamedTuple):
    words: str
    classes: tuple[type, ...]
    is_list: bool = False


_TYPES = (TensorType, SequenceType, OptionalType, MapType)
_KINDS: Mapping[int, _Kind] = {
    pb.AttributeProto.INT: _Kind("an integer", (int,)),
    pb.AttributeProto.FLOAT: _Kind("a float", (float,)),
    pb.AttributeProto.STRING: _Kind("a string", (str, bytes)),
    pb.AttributeProto.TENSOR: _Kind("a tensor", (Constant,)),
    pb.AttributeProto.SPARSE_TENSOR: _Kind("a sparse tensor", (Constant,)),
    pb.AttributeProto.GRAPH: _Kind("a graph", (Graph,)),
    pb.AttributeProto.TYPE_PROTO: _Kind("a type", _TYPES),
    pb.AttributeProto.INTS: _Kind("a list of integers", (int,), True),
    pb.AttributeProto.FLOATS: _Kind("a list of floats", (float,), True),
    pb.AttributeProto.STRINGS: _Kind("a list of strings", (str, bytes), True),
    pb.AttributeProto.TENSORS: _Kind("a list of tensors", (Constant,), True),
    pb.AttributeProto.SPARSE_TENSORS: _Kind("a list of sparse tensors", (Constant,), True),
    pb.AttributeProto.GRAPHS: _Kind("a list of graphs", (Graph,), True),
    pb.AttributeProto.TYPE_PROTOS: _Kind("a list of types", _TYPES, True),
}
_LIKELY_MISSPELT = 0.75
_HINT_OF_OPSET_1 = "consumed_inputs"


class _Arity(NamedTuple):
    variadic_from: int | None
    fewest_inputs: int
    required_outputs: tuple[int, ...]


def checked_attributes(node: Node) -> Mapping[str, object]:
    """The node's attributes with the types of its schema, and without the meaningless ones.

    Where nothing changes, the result is the node's own mapping.
    """
    own = schema_of(node.domain, node.op_type, node.version)
    # Exporters use some operators at opsets from before ONNX adopted them.
    schema = own or newest_schema(node.domain, node.op_type)
    if schema is None:
        return node.attributes
    checked, changed = {}, False
    for name, value in node.attributes.items():
        if name in schema.attribute_types:
            checked[name] = _of_kind(node, name, value, _KINDS[schema.attribute_types[name]])
            changed |= checked[name] is not value
        elif own is None or _is_extension(node, name):
            checked[name] = value
        else:
            _check_harmless(node, name, own)
            changed = True
    return checked if changed else node.attributes


def check_arity(node: Node) -> None:
    arity = _arity(node.domain, node.op_type, node.version)
    if arity is None:
        return
    if arity.variadic_from is not None:
        if len(node.inputs) < arity.fewest_inputs:
            raise InvalidModel(
                f"{node}: expected at least {arity.fewest_inputs} inputs, got {len(node.inputs)}"
            )
        if None in node.inputs[arity.variadic_from :]:
            raise InvalidModel(f"{node}: an input that is not optional has no name")
    for index in arity.required_outputs:
        if not node.has_output(index):
            raise InvalidModel(f"{node}: output {index} is missing, and it is not optional")


@functools.lru_cache(maxsize=4096)
def _arity(domain: str, op_type: str, version: int) -> _Arity | None:
    schema = schema_of(domain, op_type, version)
    if schema is None:
        return None
    return _Arity(
        len(schema.inputs) - 1 if any(p.is_variadic for p in schema.inputs) else None,
        schema.min_input,
        tuple(index for index, output in enumerate(schema.outputs) if output.required),
    )


def _of_kind(node: Node, name: str, value: object, kind: _Kind) -> object:
    if isinstance(value, tuple) == kind.is_list:
        items = value if isinstance(value, tuple) else (value,)
        if not items or isinstance(items[0], kind.classes):
            return value
        if float in kind.classes and isinstance(items[0], int):
            return tuple(map(float, items)) if kind.is_list else float(items[0])
    raise InvalidModel(f"{node}: the attribute {quoted(name)} must be {kind.words}")


def _is_extension(node: Node, name: str) -> bool:
    definition = definition_of(node.domain, node.op_type)
    return definition is not None and name in definition.defaults


def _check_harmless(node: Node, name: str, schema: Schema) -> None:
    """Refuse an unknown attribute whose author must have expected it to have an effect."""
    import difflib

    for other in _history(node.domain, node.op_type):
        if name in other.attribute_types and name != _HINT_OF_OPSET_1:
            if node.attributes[name] == other.defaults.get(name):
                return
            raise InvalidModel(
                f"{node}: the attribute {quoted(name)} belongs to opset "
                f"{other.since_version} of this operator, and has no effect in opset "
                f"{node.version}. Change opsets with onnx.version_converter, not by hand"
            )
    unset = [known for known in schema.attribute_types if known not in node.attributes]
    if close := difflib.get_close_matches(name.lower(), unset, 1, _LIKELY_MISSPELT):
        raise InvalidModel(
            f"{node}: the attribute {quoted(name)} is unknown. Did you mean '{close[0]}'?"
        )


def _history(domain: str, op_type: str) -> Iterator[Schema]:
    schema = newest_schema(domain, op_type)
    while schema:
        yield schema
        schema = schema_of(domain, op_type, schema.since_version - 1)
