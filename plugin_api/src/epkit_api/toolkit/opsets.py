"""One opset version for each domain, as an ONNX model must have.

A graph's nodes may differ in version, since a function brings opsets of its own.
"""

from collections.abc import Iterable, Sequence

from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, version_converter
from onnx.shape_inference import InferenceError

from epkit_api.errors import Unsupported
from epkit_api.graph import Node
from epkit_api.ops import schema_of

OPSET_WITHOUT_NODES = 13
_SCAN_WITHOUT_BATCHES = 9


def common_opsets(nodes: Iterable[Node]) -> dict[str, int]:
    """For each domain, the newest version at which no node changes, or else the newest in use."""
    operators: dict[str, dict[tuple[str, int], Node]] = {}
    for node in nodes:
        operators.setdefault(node.domain, {})[node.op_type, node.version] = node
    opsets = {}
    for domain, examples in operators.items():
        versions = sorted({version for _, version in examples}, reverse=True)
        fitting = (v for v in versions if all(means_same_at(n, v) for n in examples.values()))
        opsets[domain] = next(fitting, versions[0])
    return opsets


def means_same_at(node: Node, version: int) -> bool:
    if version == node.version:
        return True
    # Since then, control flow has only gained types.
    is_stable = node.is_a("If", "Loop") or (
        node.is_a("Scan") and node.version >= _SCAN_WITHOUT_BATCHES
    )
    if is_stable and version > node.version:
        return True
    own, other = (schema_of(node.domain, node.op_type, v) for v in (node.version, version))
    if own is None or other is None:
        return own is other
    return own.since_version == other.since_version


def converted(
    node: Node,
    proto: NodeProto,
    inputs: Sequence[ValueInfoProto],
    constants: Sequence[TensorProto],
    version: int,
) -> ModelProto:
    """A model at opset `version` that stands for `proto`, with the same inputs and outputs."""
    problem = (
        f"{node} is of opset {node.version}, but other nodes need opset {version}, "
        "and an ONNX model has only one"
    )
    if node.domain or node.bodies:
        raise Unsupported(problem)
    outputs = [ValueInfoProto(name=name) for name in proto.output if name]
    graph = helper.make_graph([proto], "node", inputs, outputs, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", node.version)])
    try:
        return version_converter.convert_version(model, version)
    except (RuntimeError, version_converter.ConvertError, InferenceError) as error:
        raise Unsupported(f"{problem}. onnx cannot convert it: {error}") from error
