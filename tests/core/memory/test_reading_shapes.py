"""Reading a tensor's shape never moves its data."""

import numpy as np
import pytest
from onnx import ValueInfoProto, helper

import epkit
from epkit_api import Capability, DeviceTensor
from tests.support.models import floats, make_model, node
from tests.support.plain_device import ToyProvider
from tests.support.toys import CPU, TOY, WEIGHT, close, open_session

X = floats(3, 8)
PRODUCT = node("MatMul", "x w", "a")
MEASURES = [node("Shape", "a", "shape"), node("Size", "a", "size")]


def unoptimized():
    options = epkit.SessionOptions()
    options.graph_optimization_level = epkit.GraphOptimizationLevel.ORT_DISABLE_ALL
    return options


def check_measures(toy, session, rows=3, **feeds):
    shape, size = session.run(None, {"x": X, **feeds})
    assert (shape.tolist(), size) == ([rows, 8], rows * 8)
    assert session.placement().counts()[TOY] == 1
    assert session.placement()["shape"].provider == CPU
    assert toy.copies == ["Cpu>Toy"]


def named(nodes):
    for each in nodes:
        each.name = each.output[0]
    return nodes


def test_with_optimizations_off(toy):
    session = open_session(named([PRODUCT, *MEASURES]), "shape size", options=unoptimized())
    check_measures(toy, session)
    assert [c.value for c in session.placement().crossings if c.is_copied] == ["x"]


def test_where_sizes_depend_on_data(toy):
    nodes = [node("Compress", "x keep", "kept", axis=0), node("MatMul", "kept w", "a"), *MEASURES]
    inputs = {"x": (np.float32, ["n", 8]), "keep": (np.bool_, ["n"])}
    session = open_session(named(nodes), "shape size", inputs=inputs)
    check_measures(toy, session, rows=2, keep=np.array([True, False, True]))


def test_in_a_compiled_model(toy):
    nodes = [node("Compress", "x keep", "kept", axis=0), node("MatMul", "kept w", "a"), *MEASURES]
    inputs = {"x": (np.float32, ["n", 8]), "keep": (np.bool_, ["n"])}
    model = make_model(named(nodes), inputs, "shape size", {"w": WEIGHT}).SerializeToString()
    data = epkit.ModelCompiler(None, model, providers=["toy"]).compile_to_bytes()
    session = epkit.InferenceSession(data, providers=["toy"])
    check_measures(toy, session, rows=2, keep=np.array([True, False, True]))


@pytest.mark.parametrize(("otherwise", "downloads"), [("Size", []), ("NonZero", ["Toy>Cpu"])])
def test_in_a_body(toy, otherwise, downloads):
    def branch(op_type, name):
        nodes = [node(op_type, "a", f"{name}0"), node("Size", f"{name}0", name)]
        return helper.make_graph(nodes, name, [], [ValueInfoProto(name=name)])

    branches = {"then_branch": branch("Shape", "t"), "else_branch": branch(otherwise, "e")}
    nodes = [PRODUCT, node("If", "c", "y", name="choice", **branches)]
    inputs = {"x": (np.float32, ["n", 8]), "c": (np.bool_, [])}
    session = open_session(nodes, inputs=inputs, options=unoptimized())
    assert session.run(None, {"x": X, "c": np.array(True)}) == [2]
    assert session.placement()["choice"].provider == CPU
    assert toy.copies == ["Cpu>Toy", *downloads]


def test_a_partition_that_also_reads_the_data_gets_it(toy):
    nodes = [PRODUCT, *MEASURES, node("Tanh", "a", "y")]
    session = open_session(nodes, "y shape size", options=unoptimized())
    close(session.run(None, {"x": X})[0], np.tanh(X @ WEIGHT))
    assert toy.copies == ["Cpu>Toy", "Toy>Cpu"]


def test_nothing_is_uploaded_to_a_device_that_reads_a_shape(toy, monkeypatch):
    def measure(inputs, context):
        assert isinstance(inputs[0], DeviceTensor)
        return [np.int64(inputs[0].shape)]

    claim_all = lambda self, graph: Capability.by_node(graph, lambda node: None)  # noqa: E731
    monkeypatch.setattr(ToyProvider, "get_capability", claim_all)
    monkeypatch.setattr(ToyProvider, "compile", lambda self, partition: measure)
    monkeypatch.setattr(ToyProvider, "input_memories", lambda self, *_: [self.memory])
    options = unoptimized()
    options.add_session_config_entry("epkit.cache_bytes", "0")
    session = open_session([node("Shape", "x", "y")], options=options)
    assert session.run(None, {"x": X})[0].tolist() == [3, 8]
    assert (session.placement().counts(), toy.copies) == ({TOY: 1}, [])
