"""Graphs, nodes, values and attributes. Nodes with bodies are never shown."""

import numpy as np

from epkit_bridge.abi import AttributeType, CData, ErrorCode, ffi
from epkit_bridge.host.dispatch import entry, entry_also, fill
from epkit_bridge.host.graphs import ShownAttribute, ShownGraph, ShownNode, ShownValue
from epkit_bridge.host.handles import Refusal, decoded, encoded, resolved
from epkit_bridge.host.tensors import ShownTensor, ShownType


@entry
def Graph_GetName(graph: ShownGraph) -> str:
    return graph.name


@entry
def Graph_GetModelPath(graph: ShownGraph) -> CData:
    return graph.c_path(graph.model.path)


@entry
def Graph_GetOnnxIRVersion(graph: ShownGraph) -> int:
    return graph.model.ir_version


@entry
def Graph_GetNumOperatorSets(graph: ShownGraph) -> int:
    return len(graph.model.opsets)


@entry
def Graph_GetOperatorSets(graph: ShownGraph, domains: CData, versions: CData, room: int) -> None:
    fill(domains, room, list(map(graph.c_string, graph.model.opsets)))
    fill(versions, room, list(graph.model.opsets.values()))


@entry_also("Node_GetNumInputs")
def Graph_GetNumInputs(owner: ShownGraph | ShownNode) -> int:
    return len(owner.inputs)


@entry_also("Node_GetInputs")
def Graph_GetInputs(owner: ShownGraph | ShownNode, out: CData, room: int) -> None:
    fill(out, room, owner.inputs)


@entry_also("Node_GetNumOutputs")
def Graph_GetNumOutputs(owner: ShownGraph | ShownNode) -> int:
    return len(owner.outputs)


@entry_also("Node_GetOutputs")
def Graph_GetOutputs(owner: ShownGraph | ShownNode, out: CData, room: int) -> None:
    fill(out, room, owner.outputs)


@entry
def Graph_GetNumInitializers(graph: ShownGraph) -> int:
    return len(graph.initializers)


@entry
def Graph_GetInitializers(graph: ShownGraph, out: CData, room: int) -> None:
    fill(out, room, graph.initializers)


@entry
def Graph_GetNumNodes(graph: ShownGraph) -> int:
    return len(graph.nodes)


@entry
def Graph_GetNodes(graph: ShownGraph, out: CData, room: int) -> None:
    fill(out, room, graph.nodes)


@entry
def Graph_GetParentNode(graph: ShownGraph) -> None:
    return None


@entry
def Graph_GetGraphView(graph: ShownGraph, nodes: CData, count: int) -> ShownGraph:
    members = [resolved(nodes[i], ShownNode).node for i in range(count)]
    return graph.model.view(members, graph.name, weights_as_inputs=False).given()


@entry
def Node_GetId(node: ShownNode) -> int:
    return node.number


@entry
def Node_GetName(node: ShownNode) -> str:
    return node.name


@entry
def Node_GetOperatorType(node: ShownNode) -> str:
    return node.node.op_type


@entry
def Node_GetDomain(node: ShownNode) -> str:
    return node.node.domain


@entry
def Node_GetSinceVersion(node: ShownNode) -> int:
    return node.since_version


@entry
def Node_GetGraph(node: ShownNode) -> ShownGraph:
    return node.graph


@entry
def Node_GetEpName(node: ShownNode) -> str:
    """No node that is shown belongs to a provider yet."""
    return ""


@entry_also("Node_GetNumImplicitInputs")
def Node_GetNumSubgraphs(node: ShownNode) -> int:
    return 0


@entry
def Node_GetImplicitInputs(node: ShownNode, out: CData, room: int) -> None:
    return None


@entry
def Node_GetSubgraphs(node: ShownNode, out: CData, room: int, names: CData) -> None:
    return None


@entry
def Node_GetNumAttributes(node: ShownNode) -> int:
    return len(node.attributes)


@entry
def Node_GetAttributes(node: ShownNode, out: CData, room: int) -> None:
    fill(out, room, list(node.attributes.values()))


@entry
def Node_GetAttributeByName(node: ShownNode, name: CData, out: CData) -> None:
    text = decoded(name)
    fill(out, 1, [node.attributes.get(text)])
    if node.schema and text not in node.schema.attribute_types:
        raise Refusal(ErrorCode.NOT_FOUND, f"{node.node.op_type} has no attribute '{text}'")


@entry
def OpAttr_GetName(attribute: ShownAttribute) -> str:
    return attribute.name


@entry
def OpAttr_GetType(attribute: ShownAttribute) -> int:
    return attribute.kind


@entry
def OpAttr_GetTensorAttributeAsOrtValue(attribute: ShownAttribute) -> ShownTensor:
    _expect(attribute, AttributeType.TENSOR)
    return ShownTensor.of(attribute.value.read()).given()


@entry
def ReadOpAttr(attribute: ShownAttribute, kind: int, out: CData, room: int, size: CData) -> None:
    _expect(attribute, kind)
    match kind:
        case AttributeType.INT | AttributeType.INTS:
            data = np.array(attribute.value, np.int64).tobytes()
        case AttributeType.FLOAT | AttributeType.FLOATS:
            data = np.array(attribute.value, np.float32).tobytes()
        case AttributeType.STRING:
            data = encoded(attribute.value)
        case AttributeType.STRINGS:
            data = b"".join(encoded(text) + b"\0" for text in attribute.value)
        case _:
            raise Refusal(ErrorCode.INVALID_ARGUMENT, "it reads only numbers and strings")
    size[0] = len(data)
    if room < len(data):
        raise Refusal(ErrorCode.INVALID_ARGUMENT, "the buffer is too small")
    ffi.memmove(out, data, len(data))


def _expect(attribute: ShownAttribute, kind: int) -> None:
    if attribute.kind != kind:
        message = f"'{attribute.name}' is of type {attribute.kind.name}"
        raise Refusal(ErrorCode.INVALID_ARGUMENT, message)


@entry
def GetValueInfoName(value: ShownValue) -> str:
    return value.name


@entry
def GetValueInfoTypeInfo(value: ShownValue) -> ShownType:
    return value.type


@entry
def ValueInfo_GetValueProducer(value: ShownValue) -> tuple[ShownNode | None, int]:
    return value.producer or (None, 0)


@entry
def ValueInfo_GetValueNumConsumers(value: ShownValue) -> int:
    return len(value.consumers)


@entry
def ValueInfo_GetValueConsumers(value: ShownValue, nodes: CData, indices: CData, room: int) -> None:
    fill(nodes, room, [node for node, _ in value.consumers])
    fill(indices, room, [index for _, index in value.consumers])


@entry
def ValueInfo_GetInitializerValue(value: ShownValue) -> ShownTensor | None:
    return value.tensor


@entry
def ValueInfo_GetExternalInitializerInfo(value: ShownValue) -> None:
    """Every weight is shown in memory, so no plugin opens a file that a model names."""


@entry
def ValueInfo_IsRequiredGraphInput(value: ShownValue) -> bool:
    return value.is_input and value.value.constant is None


@entry
def ValueInfo_IsGraphOutput(value: ShownValue) -> bool:
    return value.is_output


@entry
def ValueInfo_IsConstantInitializer(value: ShownValue) -> bool:
    return value.value.constant is not None


@entry_also("ValueInfo_IsFromOuterScope")
def ValueInfo_IsOptionalGraphInput(value: ShownValue) -> bool:
    return False
