from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from epkit_api.dims import Facts, symbol
from epkit_api.errors import InvalidArgument, Unsupported
from epkit_api.graph import Constant, Graph, Node, SequenceType, TensorType, Value, dtype_from_onnx
from epkit_api.inference import Simplifier
from epkit_api.toolkit.export import to_onnx
from epkit_cpu import reference
from tests.core.loading.builders import (
    TRUE,
    X,
    body,
    branch,
    call,
    function,
    load,
    varied_model,
    with_functions,
)
from tests.support.models import floats, make_model, node, tensor_info
from tests.support.node_cases import node_cases
from tests.support.oracles import assert_same, run_onnxruntime

FLOAT = np.dtype(np.float32)


def typed(model):
    graph = load(model).graph
    return Simplifier(evaluate=reference.evaluate, max_rewrites=0)(graph, graph.inputs, Facts())


def round_trip(graph, *arrays, **options):
    """Export, check, and assert that ONNX Runtime computes what the graph does."""
    exported = to_onnx(graph, **options)
    onnx.checker.check_model(exported.model, full_check=True)
    fed = [*arrays, *(constant.read() for constant in exported.weights.values())]
    feeds = dict(zip([info.name for info in exported.model.graph.input], fed, strict=True))
    assert_same(run_onnxruntime(exported.model, feeds), reference.interpret(graph, arrays))
    return exported


def test_every_operator_test_exports_to_a_valid_model():
    for case in node_cases().values():
        if "_expanded" not in case.name:
            model = to_onnx(load(case.model).graph).model
            onnx.checker.check_model(model, full_check=True)
            assert [i.name for i in model.graph.input] == [i.name for i in case.model.graph.input]


def test_nested_graphs_functions_and_weights():
    model = varied_model()
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1100
    round_trip(typed(model), floats(1100))


def test_captures_become_outer_names_again():
    deep = body([node("Mul", "x w", "m"), node("Add", "m n", "t")], "", "t")
    step = body([branch("next", deep, body([], "", "x"))], "i go x", "go next")
    step.input[0].CopyFrom(tensor_info("i", np.int64, []))
    step.input[1].CopyFrom(tensor_info("go", bool, []))
    nodes = [node("Neg", "x", "n"), node("Loop", "trips yes x", "y", body=step)]
    model = make_model(nodes, X, "y", {"w": floats(2), "trips": np.array(3), **TRUE})
    model.graph.output[0].type.CopyFrom(model.graph.input[0].type)
    round_trip(load(model).graph, floats(2, seed=1))


@pytest.mark.parametrize("opset", [9, 12])
def test_old_nodes_are_written_as_they_were(opset):
    nodes = [node("Unsqueeze", "x", "u", axes=[0]), node("Softmax", "u", "y", axis=0)]
    model = round_trip(typed(make_model(nodes, X, "y", opset=opset)), floats(2)).model
    assert [(entry.domain, entry.version) for entry in model.opset_import] == [("", opset)]
    assert (list(model.graph.node[0].input), len(model.graph.initializer)) == (["x"], 0)


def test_outputs_that_are_inputs_constants_or_repeated():
    graph = typed(make_model([node("Neg", "x", "y")], X, "y x w y", {"w": floats(3)}))
    outputs = round_trip(graph, floats(2)).model.graph.output
    assert outputs[0].name == "y"
    assert len({"x", *(info.name for info in outputs)}) == 5


def test_a_graph_without_nodes_gets_an_opset_that_can_copy_its_values():
    items = Value("items", SequenceType(TensorType(FLOAT, (2,))))
    round_trip(Graph((items,), (items,), ()), [floats(2)])


def test_equal_labels_are_told_apart():
    first, second = symbol("n"), symbol("n")
    a, b, c = (Value("v", TensorType(FLOAT, (dim,))) for dim in (first, second, first + second))
    d = Value("", c.type)
    nodes = (
        Node("Concat", (a, b), (d,), {"axis": 0}, version=13, name="same"),
        Node("Neg", (d,), (c,), version=13, name="same"),
    )
    proto = round_trip(Graph((a, b), (c,), nodes), floats(2), floats(3)).model.graph
    dims = [info.type.tensor_type.shape.dim[0].dim_param for info in (*proto.input, *proto.output)]
    assert dims == ["n", "n_1", "dim"]


def test_large_weights_become_trailing_inputs():
    inner = body([node("Add", "a deep", "t")], "", "t", {"deep": floats(2, 50, seed=1)})
    nodes = [
        node("Mul", "x big", "m"),
        node("Add", "m small", "a"),
        branch("y", inner, body([], "", "a")),
    ]
    constants = {"big": floats(2, 50), "small": floats(1), **TRUE}
    graph = typed(make_model(nodes, {"x": floats(2, 50)}, "y", constants))
    exported = round_trip(graph, floats(2, 50), weights_as_inputs_above=100)
    assert [info.name for info in exported.model.graph.input] == ["x", "big", "deep"]
    assert list(exported.weights) == ["big", "deep"]


def test_weights_past_two_gigabytes_are_never_read():
    huge = Value.of("huge", Constant(FLOAT, (2**30,), lambda: pytest.fail("it was read"), "key"))
    graph = Graph((), (huge,), ())
    assert list(to_onnx(graph, weights_as_inputs_above=1024).weights.values()) == [huge.constant]
    with pytest.raises(Unsupported, match="weights_as_inputs_above"):
        to_onnx(graph)


@pytest.mark.parametrize("number", sorted(set(TensorProto.DataType.values()) - {0}))
def test_constants_of_every_type(number):
    strings = np.array(["é", "\udcff", ""], object)
    array = strings if number == TensorProto.STRING else np.ones(3, dtype_from_onnx(number))
    model = to_onnx(Graph((), (Value.of("w", array),), ())).model
    onnx.checker.check_model(model, full_check=True)
    assert_same(reference.interpret(load(model).graph, []), [array])


def test_an_unknown_operator_keeps_its_attributes_and_types():
    plain = {"i": 1, "f": 0.5, "s": b"\xff", "ints": (1, 2), "floats": (0.5,), "texts": ("a",)}
    nodes = [node("New", "x - x", "- a", domain="my", **plain), node("Neg", "a", "y")]
    model = make_model(nodes, X, "y", domains={"my": 3})
    model.graph.value_info.add(name="a", type=model.graph.input[0].type)
    again = load(to_onnx(load(model).graph).model).graph.nodes[0]
    assert (again.attributes, again.version, again.inputs[1]) == (plain, 3, None)
    assert (again.outputs[0], again.outputs[1].shape) == (None, (2,))


def test_metadata():
    model = make_model([node("Neg", "x", "y")], X, "y")
    model.producer_name, model.producer_version, model.domain = "maker", "1", "org.example"
    model.doc_string, model.graph.doc_string, model.model_version = "model", "graph", 4
    helper.set_model_props(model, {"key": "value"})
    graph = load(model).graph
    assert load(to_onnx(graph).model).graph.metadata == graph.metadata


@pytest.mark.parametrize(
    ("opset", "constant", "wanted"), [(8, "x", 3), (8, "w", 4), (13, "w", 7), (21, "w", 10)]
)
def test_the_lowest_ir_version(opset, constant, wanted):
    model = make_model([node("Add", f"x {constant}", "y")], X, "y", {"w": floats(2)}, opset=opset)
    assert round_trip(typed(model), floats(2)).model.ir_version == wanted


def test_a_given_ir_version_must_know_the_types():
    graph = Graph((), (Value.of("w", np.ones(2, dtype_from_onnx(TensorProto.INT4))),), ())
    assert to_onnx(graph, ir_version=11).model.ir_version == 11
    with pytest.raises(InvalidArgument, match="needs 10"):
        to_onnx(graph, ir_version=9)


def test_nodes_of_an_older_opset_keep_their_meaning():
    old = [
        node("Unsqueeze", "a", "u", axes=[1]),
        node("Mul", "u a", "m"),
        node("Softmax", "m", "s", axis=0),
        node("Pad", "s", "b", pads=[0, 1, 0, 0], value=2.0),
    ]
    nodes = [call("Old", "x", "o"), node("Softmax", "o", "y", axis=0)]
    model = with_functions(nodes, "y", function("Old", "a", "b", old, opset=10), opset=18)
    assert round_trip(typed(model), floats(2)).model.opset_import[0].version == 18


def test_opsets_that_cannot_meet():
    graph = typed(make_model([node("Scaler", "x", "y", domain="ai.onnx.ml")], X, "y"))
    nodes = [replace(graph.nodes[0], op_type="LabelEncoder", version=v) for v in (1, 2)]
    with pytest.raises(Unsupported, match="is of opset 1, but other nodes need opset 2"):
        to_onnx(replace(graph, nodes=tuple(nodes)))


def test_a_value_from_nowhere():
    with pytest.raises(InvalidArgument, match="ghost"):
        to_onnx(Graph((), (Value("ghost"),), ()))


def test_rebuilt_shapes_show_their_constants_and_follow_the_inputs():
    n, int64 = symbol("n"), np.dtype(np.int64)
    x = Value("x", TensorType(FLOAT, (n, n, 8)))
    shape = Value("shape", TensorType(int64, (3,)), contents=(2 * n, n, 4))
    y = Value("y", TensorType(FLOAT, (2 * n, n, 4)))
    reshape = Node("Reshape", (x, shape), (y,), {"allowzero": 0}, version=21)
    graph = Graph((x, shape), (y,), (reshape,))
    model = round_trip(graph, floats(3, 3, 8), np.int64([6, 3, 4]), rebuild_shapes=True).model
    # Only 2 * n is taken from the input.
    (result,) = run_onnxruntime(model, {"x": floats(3, 3, 8), "shape": np.int64([6, 99, 99])})
    assert result.shape == (6, 3, 4)
