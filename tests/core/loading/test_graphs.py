import random
import time

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from epkit.loading.limits import MAX_BODIES, MAX_NESTING
from epkit_api.dims import as_symbol
from epkit_api.graph import MAX_RANK, MapType, OptionalType, SequenceType, TensorType
from tests.core.loading.builders import TRUE, X, assert_refused, body, branch, load, varied_model
from tests.support.models import floats, make_model, node, tensor_info
from tests.support.oracles import assert_same, run_onnxruntime, run_plain

FLOAT = np.dtype(np.float32)
FEED = {"x": np.array([-1, 2], np.float32)}


def chain(length):
    return [node("Neg", f"v{i}" if i else "x", f"v{i + 1}", name=f"n{i}") for i in range(length)]


def names_of(model):
    return [each.name for each in load(model).graph.walk()]


def test_a_model_with_everything_in_it_agrees_with_onnxruntime():
    model, feeds = varied_model(), {"x": floats(1100)}
    got = run_plain(model, feeds)
    # ONNX Runtime wants a typed reference, and a node behind each output of a branch.
    model.functions[0].node[2].attribute[0].type = onnx.AttributeProto.FLOAT
    model.graph.node[1].attribute[0].g.CopyFrom(body([node("Identity", "a", "e")], "", "e"))
    assert_same(got, run_onnxruntime(model, feeds))


def test_a_sorted_graph_keeps_its_order():
    nodes = [node("Neg", "x", name, name=name) for name in "cab"]
    assert names_of(make_model(nodes, X, "a b c")) == ["c", "a", "b"]


def test_shuffled_nodes_are_sorted():
    nodes = chain(50)
    random.Random(0).shuffle(nodes)
    assert names_of(make_model(nodes, X, "v50")) == [f"n{i}" for i in range(50)]


def test_a_node_waits_for_what_its_bodies_read():
    nodes = [branch("y", body([branch("t", body([], "", "late"))], "", "t")), *chain(1)]
    nodes[1].output[0] = "late"
    assert_same(run_plain(make_model(nodes, X, "y", TRUE), FEED), [-FEED["x"]])


def test_time_is_linear_for_a_deep_reversed_chain():
    def seconds(length):
        model = make_model(chain(length)[::-1], X, f"v{length}")
        start = time.process_time()
        assert load(model).graph.nodes[0].name == "n0"
        return time.process_time() - start

    # Quadratic time would give a ratio of 100.
    assert seconds(30_000) < 35 * seconds(3_000)


@pytest.mark.parametrize(
    ("nodes", "outputs", "words"),
    [
        ([node("Add", "x b", "a"), node("Neg", "a", "b")], "b", "cycle"),
        ([node("Neg", "a", "a")], "a", "cycle"),
        ([branch("y", body([], "", "y"))], "y", "cycle"),
        ([node("Add", "x ghost", "y")], "y", "reads 'ghost'"),
        ([branch("y", body([node("Neg", "ghost", "t")], "", "t"))], "y", "reads 'ghost'"),
        ([branch("y", body([node("Neg", "x", "t")], "", "t")), node("Neg", "t", "z")], "z", "'t'"),
        ([], "ghost", "output 'ghost'"),
        ([node("Neg", "x", "y"), node("Abs", "x", "y")], "y", "'y' for a second time"),
        ([node("Neg", "yes", "x")], "x", "'x' for a second time"),
        ([node("Add", "x", "y")], "y", "input 'B' is missing"),
        ([node("Concat", "", "y", axis=0)], "y", "at least 1 inputs"),
        ([node("Sum", "x - x", "y")], "y", "not optional"),
        ([node("Neg", "x", "-")], "x", "output 0 is missing"),
    ],
)
def test_broken_graphs(nodes, outputs, words):
    assert_refused(make_model(nodes, X, outputs, TRUE), words)


def test_a_message_escapes_and_shortens_the_models_names():
    model = make_model([node("Neg", "a" * 9999 + "\x1b[2J{0}", "y")], X, "y")
    assert_refused(model, r"reads '\.\.\.a{150,200}\\x1b\[2J\{0\}'")


def test_names_that_are_not_utf8_become_text():
    model = make_model([node("Neg", "QQ", "y", name="QQ")], {"QQ": X["x"]}, "y")
    model.ParseFromString(model.SerializeToString().replace(b"QQ", b"\xff\xfe"))
    graph = load(model).graph
    assert graph.inputs[0].name == graph.nodes[0].name == r"\xff\xfe"
    assert graph.nodes[0].inputs == graph.inputs


def test_node_names_are_unique_and_never_take_a_written_one():
    inner = body([node("Neg", "x", "t", name="twin")], "", "t")
    nodes = [
        node("Neg", "x", "a"),
        node("Neg", "a", "b", name="twin"),
        branch("c", inner),
        node("Neg", "b", "d", name="Neg_0"),
        node("Neg", "d", "e", name="twin_0"),
    ]
    model = make_model(nodes, X, "c e", TRUE)
    assert names_of(model) == ["Neg_1", "twin", "If_0", "twin_1", "twin_2", "Neg_0", "twin_0"]
    assert all(each.sources == (each.name,) for each in load(model).graph.walk())


def test_nodes_are_normalized():
    nodes = [node("Squeeze", "x", "a", axes=[0], domain="ai.onnx"), node("Elu", "a", "y")]
    squeeze, elu = load(make_model(nodes, X, "y", opset=11)).graph.nodes
    assert (squeeze.domain, squeeze.version, squeeze.inputs[1].contents) == ("", 11, (0,))
    assert elu.attributes == {"alpha": 1.0}


def test_every_body_takes_every_capture():
    deep = body([node("Add", "x w", "t")], "", "t")
    nodes = [
        node("Neg", "x", "n"),
        branch("y", body([branch("u", deep)], "", "u"), body([], "", "n")),
    ]
    model = make_model(nodes, X, "y", {"w": floats(2), **TRUE})
    graph = load(model).graph
    outer = graph.nodes[1]
    assert sorted(value.name for value in outer.captures) == ["n", "w", "x", "yes"]
    assert {graph.inputs[0], graph.nodes[0].output} < set(outer.captures)
    for inner in outer.bodies.values():
        assert [value.name for value in inner.inputs] == [value.name for value in outer.captures]
        assert set(inner.inputs).isdisjoint(outer.captures)
        assert all(set(each.reads) <= set(inner.inputs) for each in inner.nodes)
    assert_same(run_plain(model, FEED), [FEED["x"] + floats(2)])


@pytest.mark.parametrize(
    ("inner", "wanted"),
    [
        (body([], "", "x"), [-1, 2]),
        (body([], "", "x", {"x": np.array([7, 8], np.float32)}), [7, 8]),
        (body([node("Neg", "x", "x"), node("Relu", "x", "t")], "", "t"), [1, 0]),
        (body([node("Relu", "n", "t"), node("Neg", "x", "n")], "", "t"), [1, 0]),
        (body([node("Neg", "x", "y")], "", "y"), [1, -2]),
    ],
)
def test_scopes(inner, wanted):
    got = run_plain(make_model([branch("y", inner)], X, "y", TRUE), FEED)
    assert got[0].tolist() == wanted


def test_a_bodys_input_shadows_an_outer_value():
    step = body([node("Add", "x x", "next")], "i go x", "go next")
    model = make_model([node("Loop", "n - x", "y", body=step)], X, "y", {"n": np.array(3)})
    assert load(model).graph.nodes[0].captures == ()
    assert run_plain(model, FEED)[0].tolist() == [-8, 16]


def nested(depth):
    model = make_model([], X, "y", TRUE)
    graph = model.graph
    for _ in range(depth):
        graph.node.append(branch("y", body([], "", "y"), body([], "", "x")))
        graph = graph.node[0].attribute[1].g
    graph.node.append(node("Neg", "x", "y"))
    return model


def test_nesting_up_to_the_limit():
    assert_same(run_plain(nested(MAX_NESTING), FEED), [-FEED["x"]])


@pytest.mark.parametrize("depth", [MAX_NESTING + 1, 40, 200])
def test_nesting_past_the_limit(depth):
    assert_refused(nested(depth), f"limit of {MAX_NESTING}")


def test_a_list_of_graphs_is_closed_too():
    def model(count):
        cases = [body([], "", "x"), *[body([], "", "yes")] * (count - 1)]
        return make_model([node("Switch", "", "y", domain="my", cases=cases)], X, "y", TRUE)

    (switch,) = load(model(2)).graph.nodes
    assert [case.inputs.index(case.outputs[0]) for case in switch.attributes["cases"]] == [0, 1]
    assert_refused(model(MAX_BODIES + 1), "more graphs than")


@pytest.mark.parametrize("ir_version", [3, 4])
def test_an_initializer_that_is_an_input(ir_version):
    model = make_model([node("Add", "x w", "y")], {**X, "w": floats(2)}, "y", {"w": floats(2)})
    model.ir_version = ir_version
    loaded = load(model)
    weight = loaded.graph.nodes[0].inputs[1]
    if ir_version == 3:
        assert (len(loaded.graph.inputs), loaded.defaults) == (1, {})
        assert_same(weight.constant.read(), floats(2))
    else:
        assert (weight.constant, loaded.graph.inputs[1]) == (None, weight)
        assert_same(loaded.defaults["w"].read(), floats(2))


def test_a_default_of_another_dtype():
    assert_refused(make_model([], X, "x", {"x": np.array([1, 2])}), "initializer is int64")


def test_repeated_inputs():
    model = make_model([], X, "x")
    model.graph.input.append(model.graph.input[0])
    assert_refused(model, "two inputs are named 'x'")


def test_declared_dimensions():
    inputs = {"a": (FLOAT, ["n", 0, 3, "?", "?", "", -1, None]), "b": (FLOAT, ["n"])}
    model = make_model([], {**inputs, "c": (FLOAT, None), "d": (FLOAT, [])}, "a")
    model.graph.input[1].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    loaded = load(model)
    a, b, c, d = (value.shape for value in loaded.graph.inputs)
    assert (a[:3], c, d) == ((b[0], 0, 3), None, ())
    assert [as_symbol(dim).name for dim in (a[0], *a[3:])] == ["n", "?", "?", "", "", ""]
    assert len(set(a)) == len(a)
    assert loaded.denotations == {"a": ("",) * 8, "b": ("DATA_BATCH",), "c": (), "d": ()}


@pytest.mark.parametrize(("shape", "words"), [([1] * (MAX_RANK + 1), "rank"), ([2**60], "large")])
def test_impossible_inputs(shape, words):
    assert_refused(make_model([], {"x": (FLOAT, shape)}, "x"), f"input 'x'.*{words}")


def test_declared_containers():
    tensor = helper.make_tensor_type_proto(TensorProto.FLOAT, [2])
    mapping = helper.make_map_type_proto(TensorProto.INT64, tensor)
    optional = helper.make_optional_type_proto(helper.make_sequence_type_proto(mapping))
    model = make_model([], {}, "x")
    model.graph.input.append(helper.make_value_info("x", optional))
    wanted = OptionalType(SequenceType(MapType(np.dtype(np.int64), TensorType(FLOAT, (2,)))))
    assert load(model).graph.inputs[0].type == wanted


def test_hints_and_declared_outputs():
    model = make_model(chain(4), X, "")
    model.graph.value_info.append(tensor_info("v1", FLOAT, [5]))
    model.graph.value_info.append(tensor_info("v2", FLOAT, [2**60]))
    model.graph.output.extend([tensor_info("v4", FLOAT, [2]), tensor_info("x", FLOAT, [2])])
    loaded = load(model)
    assert [each.output.shape for each in loaded.graph.nodes] == [(5,), None, None, (2,)]
    assert [(value.name, value.shape) for value in loaded.outputs] == [("v4", (2,)), ("x", (2,))]
    assert loaded.graph.outputs == (loaded.graph.nodes[3].output, loaded.graph.inputs[0])


def test_metadata_reaches_nested_graphs():
    model = make_model([branch("y", body([], "", "x"))], X, "y", TRUE)
    model.producer_name, model.model_version, model.graph.doc_string = "maker", 7, "about"
    helper.set_model_props(model, {"key": "value"})
    graph = load(model).graph
    outer, inner = graph.metadata, graph.nodes[0].bodies["then_branch"].metadata
    assert (outer.graph_name, outer.graph_description, inner.graph_name) == (
        "test",
        "about",
        "body",
    )
    for metadata in (outer, inner):
        assert (metadata.producer_name, metadata.version) == ("maker", 7)
        assert metadata.custom_metadata_map == {"key": "value"}
