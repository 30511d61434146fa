"""A graph as an ONNX model, for compilers that take one."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import field
from itertools import starmap

import onnx
from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto, helper

from epkit_api.errors import InvalidArgument, Unsupported
from epkit_api.graph import Constant, Graph, Node, TensorType, Value
from epkit_api.ops import as_written, schema_of
from epkit_api.ops.schema_table import (
    entry_of,
    ir_version_of,
    listed_spelling,
    newest_ir_version,
    newest_opset,
)
from epkit_api.records import dataclass
from epkit_api.toolkit.opsets import OPSET_WITHOUT_NODES, common_opsets, converted, means_same_at
from epkit_api.toolkit.protos import ProtoWriter, UniqueNames
from epkit_api.toolkit.shape_nodes import with_rebuilt_shapes

_IR_WITH_PLAIN_INITIALIZERS = 4
_MAX_MESSAGE_BYTES = 2**31 - 1
_LOCAL_BYTES = 512
"""A constant up to this size goes in each graph that reads it, where shape inference sees it."""


@dataclass(frozen=True)
class Exported:
    model: ModelProto
    weights: Mapping[str, Constant]
    """The constants that were left out, in the order in which they follow the graph's inputs."""


def to_onnx(
    graph: Graph,
    *,
    ir_version: int | None = None,
    weights_as_inputs_above: int | None = None,
    rebuild_shapes: bool = False,
) -> Exported:
    """The graph as a model whose inputs and outputs are in the graph's order.

    Values keep their names where those are unique. The IR version is by default the lowest that
    suffices. A numeric constant of more than `weights_as_inputs_above` bytes is not read, and
    becomes an input. onnx.checker wants the rank of every input and output, which may be unknown.
    With `rebuild_shapes`, inputs that follow from shapes are computed from Shape nodes and
    constants as far as they can be. They stay inputs, though perhaps nothing reads them.
    """
    metadata = graph.metadata
    model = ModelProto(
        producer_name=metadata.producer_name,
        producer_version=metadata.producer_version,
        domain=metadata.domain,
        doc_string=metadata.description,
        model_version=metadata.version,
    )
    helper.set_model_props(model, dict(metadata.custom_metadata_map))
    opsets = common_opsets(_all_nodes(graph))
    if "" not in opsets:
        opsets[""] = _opset_for_copies(graph.outputs)
    model.opset_import.extend(helper.make_opsetid(*entry) for entry in sorted(opsets.items()))
    exporter = _Exporter(model.graph, opsets, weights_as_inputs_above)
    exporter.write(with_rebuilt_shapes(graph, opsets[""]) if rebuild_shapes else graph)
    needed = exporter.protos.ir_version
    newest = newest_ir_version(onnx.IR_VERSION)
    if ir_version is None:
        installed = helper.find_min_ir_version_for(model.opset_import, True)
        ir_version = max(needed, installed, *starmap(ir_version_of, opsets.items()))
    elif not needed <= ir_version <= newest:
        raise InvalidArgument(f"ir_version is {ir_version}, but {graph} needs {needed} to {newest}")
    model.ir_version = ir_version
    return Exported(model, exporter.weights)


@dataclass
class _Scope:
    proto: GraphProto
    names: dict[Value, str] = field(default_factory=dict)
    constants: dict[Hashable, str] = field(default_factory=dict)


class _Exporter:
    def __init__(self, proto: GraphProto, opsets: Mapping[str, int], above: int | None) -> None:
        self._root, self._opsets, self._above = _Scope(proto), opsets, above
        self._value_names, self._node_names = UniqueNames(), UniqueNames()
        self._large: list[tuple[str, Constant]] = []
        self.protos = ProtoWriter()
        self.weights: dict[str, Constant] = {}

    def write(self, graph: Graph) -> None:
        self._graph(self._root, graph, ())
        for name, constant in self.weights.items():
            type_ = TensorType(constant.dtype, constant.shape)
            self.protos.type(self._root.proto.input.add(name=name).type, type_)
        total = sum(_bytes(constant) for _, constant in self._large)
        if total > _MAX_MESSAGE_BYTES:
            raise Unsupported(
                f"{graph} has {total:,} bytes of weights, and an ONNX model holds at most 2 GB. "
                "Leave them out with weights_as_inputs_above"
            )
        for name, constant in self._large:
            self._root.proto.initializer.append(self.protos.tensor(constant, name))

    def _graph(self, scope: _Scope, graph: Graph, captured: Sequence[str]) -> None:
        proto, names = scope.proto, scope.names
        proto.name = graph.name or "graph"
        if graph.metadata.graph_description:
            proto.doc_string = graph.metadata.graph_description
        own = len(graph.inputs) - len(captured)
        for value in graph.inputs[:own]:
            names[value] = self._claim(value)
            self._describe(proto.input.add(), names[value], value)
        names.update(zip(graph.inputs[own:], captured, strict=True))
        # Outputs choose their names before other values do.
        outputs = [self._claim(value) for value in graph.outputs]
        for value, name in zip(graph.outputs, outputs, strict=True):
            if graph.producer(value):
                names.setdefault(value, name)
        for node in graph.nodes:
            self._node(scope, graph, node)
        for value, name in zip(graph.outputs, outputs, strict=True):
            source = self._read(scope, value)
            copies = source != name and _identity_takes(value, self._opsets[""])
            if copies:
                label = self._node_names.claim(f"{name}.copy")
                proto.node.add(op_type="Identity", name=label, input=[source], output=[name])
            self._describe(proto.output.add(), name if copies else source, value)

    def _node(self, scope: _Scope, graph: Graph, node: Node) -> None:
        node = as_written(node)
        inputs = [self._read(scope, value) if value else "" for value in node.inputs]
        captured = [self._read(scope, value) for value in node.captures]
        scope.names.update({v: self._claim(v) for v in node.writes if v not in scope.names})
        version = self._opsets[node.domain]
        fits = means_same_at(node, version)
        proto = scope.proto.node.add() if fits else NodeProto()
        proto.op_type, proto.name = node.op_type, self._node_names.claim(node.name or node.op_type)
        if node.domain:
            proto.domain = node.domain
        proto.input.extend(inputs)
        proto.output.extend([scope.names[value] if value else "" for value in node.outputs])
        schema = schema_of(node.domain, node.op_type, node.version)
        for name, value in node.attributes.items():
            if value is not None:
                self.protos.attribute(
                    proto.attribute.add(name=name),
                    value,
                    schema.attribute_types[name] if schema else None,
                    lambda inner, body: self._graph(_Scope(inner), body, captured),
                )
        if not fits:
            self._convert(scope, node, proto, version)
        elif schema is None:
            # Nobody who reads the model could infer these.
            for value in node.writes:
                if value.type and not graph.is_output(value):
                    self._describe(scope.proto.value_info.add(), scope.names[value], value)

    def _convert(self, scope: _Scope, node: Node, proto: NodeProto, version: int) -> None:
        inputs, constants = [], []
        for name, value in dict(zip(proto.input, node.inputs, strict=True)).items():
            if value and value.constant and _bytes(value.constant) <= _LOCAL_BYTES:
                constants.append(self.protos.tensor(value.constant, name))
            elif value:
                inputs.append(self._describe(ValueInfoProto(), name, value))
        result = converted(node, proto, inputs, constants, version).graph
        names = {name: name for name in ("", *proto.input, *proto.output)}
        for tensor in result.initializer:
            if tensor.name not in names:
                names[tensor.name] = self._value_names.claim(f"{proto.name}.step")
                tensor.name = names[tensor.name]
                self.protos.need(_IR_WITH_PLAIN_INITIALIZERS)
                scope.proto.initializer.append(tensor)
        for step in result.node:
            fresh = [name for name in step.output if name not in names]
            names.update({name: self._value_names.claim(f"{proto.name}.step") for name in fresh})
            step.name = self._node_names.claim(f"{proto.name}.{step.op_type}")
            step.input[:] = [names[name] for name in step.input]
            step.output[:] = [names[name] for name in step.output]
            scope.proto.node.append(step)

    def _read(self, scope: _Scope, value: Value) -> str:
        if value in scope.names:
            return scope.names[value]
        constant = value.constant
        if constant is None:
            raise InvalidArgument(f"{value} is read, but is no input, constant or earlier output")
        size = _bytes(constant)
        left_out = self._above is not None and size > self._above and not constant.dtype.hasobject
        home = self._root if left_out or size > _LOCAL_BYTES else scope
        if constant.key not in home.constants:
            name = home.constants[constant.key] = self._claim(value)
            if left_out:
                self.weights[name] = constant
            else:
                self.protos.need(_IR_WITH_PLAIN_INITIALIZERS)
                if size > _LOCAL_BYTES:
                    self._large.append((name, constant))
                else:
                    scope.proto.initializer.append(self.protos.tensor(constant, name))
        return home.constants[constant.key]

    def _claim(self, value: Value) -> str:
        return self._value_names.claim(value.name or "value")

    def _describe(self, info: ValueInfoProto, name: str, value: Value) -> ValueInfoProto:
        info.name = name
        self.protos.type(info.type, value.type)
        return info


def _all_nodes(graph: Graph) -> Iterator[Node]:
    """As `Graph.walk`, but through lists of graphs too."""
    for node in graph.nodes:
        yield node
        for value in node.attributes.values():
            items = value if isinstance(value, tuple) else (value,)
            if items and isinstance(items[0], Graph):
                for body in items:
                    yield from _all_nodes(body)


def _bytes(constant: Constant) -> int:
    return constant.size * constant.dtype.itemsize


def _identity_takes(value: Value, version: int) -> bool:
    entry, spelling = entry_of("", "Identity", version), str(value.type or "?")
    if entry is None or "?" in spelling:
        return entry is not None
    return listed_spelling(spelling) in entry.types[entry.inputs[0][1]].split()


def _opset_for_copies(outputs: Sequence[Value]) -> int:
    versions = range(OPSET_WITHOUT_NODES, newest_opset("", OPSET_WITHOUT_NODES) + 1)
    fitting = (v for v in versions if all(_identity_takes(value, v) for value in outputs))
    return next(fitting, OPSET_WITHOUT_NODES)
