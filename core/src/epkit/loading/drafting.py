"""Reads graphs and functions out of protobuf, and checks that each name is defined once."""

from collections import ChainMap
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import TypeAlias

from epkit.loading.declared import DeclaredTypes
from epkit.loading.drafts import DraftFunction, DraftGraph, DraftNode, Reference, graphs_in
from epkit.loading.limits import check_depth
from epkit.loading.names import quoted, text
from epkit.loading.opsets import canonical_domain, imported_opsets
from epkit.loading.ordering import in_running_order
from epkit.loading.protos import pb
from epkit.loading.tensors import Tensors
from epkit_api.errors import InvalidArgument, InvalidModel
from epkit_api.graph import Array, Constant, Type, dtype_from_onnx

Visible: TypeAlias = tuple[Container[str], ...]
"""The names that each enclosing graph has defined so far."""

# Models of IR version 1 do not state an attribute's type.
_KIND_BY_FIELD = {
    "f": pb.AttributeProto.FLOAT,
    "i": pb.AttributeProto.INT,
    "s": pb.AttributeProto.STRING,
    "t": pb.AttributeProto.TENSOR,
    "g": pb.AttributeProto.GRAPH,
    "floats": pb.AttributeProto.FLOATS,
    "ints": pb.AttributeProto.INTS,
    "strings": pb.AttributeProto.STRINGS,
}
_MOST_COMPARED_BYTES = 1 << 28
_MAY_HOLD_GRAPHS = (pb.AttributeProto.UNDEFINED, pb.AttributeProto.GRAPH, pb.AttributeProto.GRAPHS)
_PLAIN_READERS: Mapping[int, Callable[[pb.AttributeProto], object]] = {
    pb.AttributeProto.INT: lambda proto: proto.i,
    pb.AttributeProto.INTS: lambda proto: tuple(proto.ints[:]),
    pb.AttributeProto.FLOAT: lambda proto: proto.f,
    pb.AttributeProto.FLOATS: lambda proto: tuple(proto.floats[:]),
    pb.AttributeProto.STRING: lambda proto: _string(proto.s),
    pb.AttributeProto.STRINGS: lambda proto: tuple(map(_string, proto.strings[:])),
}


class Drafter:
    def __init__(self, tensors: Tensors, opsets: dict[str, int]) -> None:
        self._tensors, self._opsets = tensors, opsets
        self._types = DeclaredTypes()
        self.node_names: set[str] = set()

    def graph(
        self, proto: pb.GraphProto, visible: Visible = (), given: Mapping[str, Array] | None = None
    ) -> DraftGraph:
        check_depth(len(visible))
        inputs = [text(info.name) for info in proto.input]
        input_types = [self._types.of_input(info) for info in proto.input]
        types = self._hints([*proto.value_info[:], *proto.output])
        types.update(zip(inputs, input_types, strict=True))
        outputs = [text(info.name) for info in proto.output]
        initializers = self._initializers(proto, given or {})
        defined = _distinct(inputs) | initializers.keys()
        nodes, outer_names = self._nodes(proto.node[:], defined, outputs, visible)
        return DraftGraph(
            name=text(proto.name),
            description=text(proto.doc_string),
            inputs=inputs,
            outputs=outputs,
            initializers=initializers,
            nodes=nodes,
            types=types,
            outer_names=outer_names,
        )

    def function(self, proto: pb.FunctionProto) -> DraftFunction:
        inputs, outputs = _names(proto.input[:]), _names(proto.output[:])
        defined = _distinct([name for name in inputs if name])
        nodes, outer_names = self._nodes(proto.node[:], defined, outputs, ())
        body = DraftGraph(
            name=text(proto.name),
            inputs=inputs,
            outputs=outputs,
            initializers={},
            nodes=nodes,
            types=self._hints(proto.value_info),
            outer_names=outer_names,
        )
        defaults = {text(a.name): self._attribute(a, ()) for a in proto.attribute_proto}
        opsets = ChainMap(imported_opsets(proto.opset_import), self._opsets)
        return DraftFunction(body, defaults, opsets)

    def _hints(self, infos: Iterable[pb.ValueInfoProto]) -> dict[str, Type | None]:
        hint = self._types.hint
        return {text(info.name): type_ for info in infos if (type_ := hint(info.type))}

    def _initializers(
        self, proto: pb.GraphProto, given: Mapping[str, Array]
    ) -> dict[str, Constant]:
        named = [
            (t.name, _in_place_of(t, given[t.name]) if t.name in given else self._tensors.dense(t))
            for t in proto.initializer
        ]
        named += [(t.values.name, self._tensors.sparse(t)) for t in proto.sparse_initializer]
        constants: dict[str, Constant] = {}
        for name, constant in named:
            first = constants.setdefault(text(name), constant)
            # Tools that merge graphs repeat shared weights.
            if first is not constant and not _are_equal(first, constant):
                raise InvalidModel(f"two initializers are named {quoted(name)}")
        return constants

    def _nodes(
        self,
        protos: Iterable[pb.NodeProto],
        defined: set[str],
        outputs: list[str],
        visible: Visible,
    ) -> tuple[list[DraftNode], dict[str, None]]:
        """The nodes in running order, and the names that they take from enclosing graphs."""
        nodes = []
        inner = (*visible, defined)
        early: dict[str, None] = {}
        defined.add("")
        for proto in protos:
            node = self._node(proto, inner)
            nodes.append(node)
            if not defined.issuperset(node.needs):
                early.update((name, None) for name in node.needs if name not in defined)
            for name in node.outputs:
                if name and name in defined:
                    raise InvalidModel(f"{node} defines {quoted(name)} for a second time")
                defined.add(name)
        # Until a graph shadows an outer name, that name means the outer value.
        late = {n for n in early if n in defined and not any(n in names for names in visible)}
        if late:
            nodes = in_running_order(nodes)
        outer = [name for name in early if name not in late]
        return nodes, dict.fromkeys(outer + [name for name in outputs if name not in defined])

    def _node(self, proto: pb.NodeProto, visible: Visible) -> DraftNode:
        inputs, domain = _names(proto.input[:]), proto.domain
        node = DraftNode(
            text(proto.op_type),
            domain and canonical_domain(domain),
            proto.overload,
            text(proto.name),
            inputs,
            _names(proto.output[:]),
            {},
            inputs,
        )
        self.node_names.add(node.name)
        for attribute in proto.attribute[:]:
            name = text(attribute.name)
            if name in node.attributes:
                raise InvalidModel(f"{node} has the attribute {quoted(name)} twice")
            if reference := attribute.ref_attr_name:
                node.attributes[name], node.is_plain = Reference(text(reference)), False
            elif read := _PLAIN_READERS.get(kind := attribute.type):
                node.attributes[name] = read(attribute)
            elif kind in _MAY_HOLD_GRAPHS:
                node.attributes[name], node.is_plain = self._attribute(attribute, visible), False
            else:
                try:
                    node.attributes[name] = self._attribute(attribute, visible)
                except InvalidModel as error:
                    raise InvalidModel(f"{node}: {error}") from None
        if not node.is_plain:
            graphs = [graph for value in node.attributes.values() for graph in graphs_in(value)]
            node.needs = [*inputs, *(name for graph in graphs for name in graph.outer_names)]
        return node

    def _attribute(self, proto: pb.AttributeProto, visible: Visible) -> object:
        kind = proto.type or _unstated_kind(proto)
        match kind:
            case pb.AttributeProto.TENSOR:
                return self._tensors.dense(proto.t)
            case pb.AttributeProto.TENSORS:
                return tuple(map(self._tensors.dense, proto.tensors))
            case pb.AttributeProto.SPARSE_TENSOR:
                return self._tensors.sparse(proto.sparse_tensor)
            case pb.AttributeProto.SPARSE_TENSORS:
                return tuple(map(self._tensors.sparse, proto.sparse_tensors))
            case pb.AttributeProto.GRAPH:
                return self.graph(proto.g, visible)
            case pb.AttributeProto.GRAPHS:
                return tuple(self.graph(graph, visible) for graph in proto.graphs)
            case pb.AttributeProto.TYPE_PROTO:
                return self._types.read(proto.tp)
            case pb.AttributeProto.TYPE_PROTOS:
                return tuple(map(self._types.read, proto.type_protos))
        return _PLAIN_READERS[kind](proto)


def _in_place_of(proto: pb.TensorProto, array: Array) -> Constant:
    dtype, shape = dtype_from_onnx(proto.data_type), list(proto.dims)
    if (dtype, shape) != (array.dtype, list(array.shape)):
        raise InvalidArgument(
            f"the initializer {quoted(proto.name)} is {dtype}{shape}, "
            f"and cannot be replaced by {array.dtype}{list(array.shape)}"
        )
    return Constant.of(array)


def _unstated_kind(proto: pb.AttributeProto) -> int:
    for descriptor, _ in proto.ListFields():
        if descriptor.name in _KIND_BY_FIELD:
            return _KIND_BY_FIELD[descriptor.name]
    raise InvalidModel(f"the attribute {quoted(proto.name)} has neither a type nor a value")


def _string(data: bytes) -> str | bytes:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data


def _names(fields: list[str]) -> list[str]:
    for name in fields:
        if type(name) is not str:
            return list(map(text, fields))
    return fields


def _distinct(inputs: Sequence[str]) -> set[str]:
    seen: set[str] = set()
    for name in inputs:
        if not name:
            raise InvalidModel("an input of the graph has no name")
        if name in seen:
            raise InvalidModel(f"two inputs are named {quoted(name)}")
        seen.add(name)
    return seen


def _are_equal(a: Constant, b: Constant) -> bool:
    if a.dtype != b.dtype or a.shape != b.shape:
        return False
    if a.size * a.dtype.itemsize > _MOST_COMPARED_BYTES:
        return a.key == b.key
    if a.dtype.hasobject:
        return bool((a.read() == b.read()).all())
    return a.key == b.key or a.read().tobytes() == b.read().tobytes()
