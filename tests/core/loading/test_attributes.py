import numpy as np
import pytest
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from epkit.loading import wire
from epkit_api.graph import TensorType
from tests.core.loading.builders import X, assert_refused, load, referring
from tests.support.models import floats, make_model, node


def attributes_of(only, opset=21):
    return load(make_model([only], X, "y", opset=opset)).graph.nodes[0].attributes


def test_every_kind_on_an_unknown_operator():
    plain = {"i": 1, "f": 0.5, "s": "é", "raw": b"\xff", "ints": (1, 2), "floats": (0.5,)}
    plain["strings"] = ("a", b"\xff")
    tensor = numpy_helper.from_array(floats(2))
    type_ = helper.make_tensor_type_proto(TensorProto.INT8, [3])
    got = attributes_of(
        node("New", "x", "y", domain="my", t=tensor, ts=[tensor], tp=type_, **plain)
    )
    assert {name: got[name] for name in plain} == plain
    assert got["t"].read().tolist() == got["ts"][0].read().tolist() == floats(2).tolist()
    assert got["tp"] == TensorType(np.dtype(np.int8), (3,))


def test_an_integer_stands_for_a_float():
    alpha = attributes_of(node("Elu", "x", "y", alpha=2))["alpha"]
    assert (alpha, type(alpha)) == (2, float)


def test_an_unstated_type_follows_from_the_value():
    only = node("Softmax", "x", "y")
    only.attribute.append(AttributeProto(name="axis", i=0))
    assert attributes_of(only) == {"axis": 0}


@pytest.mark.parametrize(
    ("only", "words"),
    [
        (node("Softmax", "x", "y", axis=0.5), "'axis' must be an integer"),
        (node("Softmax", "x", "y", axis=[0]), "'axis' must be an integer"),
        (node("Transpose", "x", "y", perm=0), "'perm' must be a list of integers"),
        (node("If", "x", "y", then_branch=1, else_branch=1), "must be a graph"),
        (node("Cast", "x", "y"), "'to' is missing"),
        (node("ReduceSum", "x", "y", axes=[0]), "'axes' belongs to opset 11"),
        (node("ReduceSum", "x", "y", keep_dims=0), "Did you mean 'keepdims'"),
        (node("Reshape", "x x", "y", allowzero=1), "'allowzero' belongs to opset"),
        (referring(node("Elu", "x", "y"), alpha="a"), "outside any function"),
        (referring(node("Elu", "x", "y", alpha=1.0), alpha="a"), "'alpha' twice"),
    ],
)
def test_wrong_attributes(only, words):
    assert_refused(make_model([only], X, "y", opset=13), words)


def test_attributes_without_effect_are_dropped():
    assert attributes_of(node("Relu", "x", "y", layer="fc1", consumed_inputs=[0])) == {}
    assert attributes_of(node("Reshape", "x x", "y", allowzero=0), 13) == {"allowzero": 0}


def test_the_scanner_does_not_step_through_a_long_list(monkeypatch):
    lists = {"ints": range(5000), "floats": [0.5] * 5000, "strings": ["leaf"] * 5000}
    steps, step = [], wire._Scanner._varint
    monkeypatch.setattr(wire._Scanner, "_varint", lambda *a: steps.append(a) or step(*a))
    got = attributes_of(node("New", "x", "y", domain="my", **lists))
    assert got == {name: tuple(items) for name, items in lists.items()}
    assert 0 < len(steps) < 200
