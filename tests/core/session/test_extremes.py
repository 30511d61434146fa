"""Valid models that would make careless planning fail, or never end."""

import numpy as np
import onnx
import pytest
from onnx import helper

from epkit import InvalidModel, RunError
from epkit.loading.limits import MAX_NESTING
from tests.support.models import floats, make_model, node, tensor_info
from tests.support.oracles import assert_same
from tests.support.providers import NumpyFactory, operators, owners, session_on

X = {"x": (np.float32, ["n"])}


def body(nodes, outputs, inputs=()):
    return helper.make_graph(nodes, "body", inputs, [onnx.ValueInfoProto(name=n) for n in outputs])


@pytest.mark.parametrize("split", [False, True])
def test_loops_nested_to_the_limit(split):
    inner = node("Neg", "s0", "t0", name="innermost")
    for level in range(MAX_NESTING):
        inputs = [
            tensor_info(f"i{level}", np.int64, []),
            tensor_info(f"c{level}", np.bool_, []),
            tensor_info(f"s{level}", np.float32, None),
        ]
        graph = body([inner], [f"c{level}", f"t{level}"], inputs)
        inner = node("Loop", f"once - s{level + 1}", f"t{level + 1}", body=graph)
    model = make_model([inner], {inner.input[2]: X["x"]}, inner.output[0], {"once": 1})
    session = session_on(model, NumpyFactory(operators("Neg")) if split else "cpu")
    assert_same(session.run(None, {inner.input[2]: floats(3)}), [-floats(3)])
    assert owners(session)["innermost"] == ("Numpy" if split else "CPU")


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("size", [1, 5000])
def test_a_faulty_constant_in_a_branch_that_is_not_taken(size, split):
    branches = {
        "then_branch": body([node("Div", "zeros zeros", "a", name="culprit")], "a"),
        "else_branch": body([node("Neg", "x", "b")], "b"),
    }
    inputs = {"x": (np.int64, ["n"]), "c": (np.bool_, [])}
    constants = {"zeros": np.zeros(size, np.int64)}
    model = make_model([node("If", "c", "y", **branches)], inputs, "y", constants)
    session = session_on(model, NumpyFactory(operators("Neg")) if split else "cpu")
    with pytest.raises(RunError, match=r"culprit.*zero"):
        session.run(None, {"x": [1], "c": True})
    assert_same(session.run(None, {"x": [1], "c": False}), [np.array([-1])])


def test_many_dynamic_axes_that_are_each_a_sum():
    rank, zeros = 22, np.zeros((0,) * 22, np.float32)
    nodes = [node("Pad", "x pads", "p"), node("Neg", "p", "n"), node("Flatten", "n", "y")]
    model = make_model(
        nodes, {"x": (np.float32, [None] * rank)}, "y", {"pads": [1] * rank + [0] * rank}
    )
    assert_same(session_on(model).run(None, {"x": zeros}), [np.float32([[0]])])


def test_a_size_that_doubles_again_and_again():
    nodes = [node("Concat", f"v{i} v{i}", f"v{i + 1}", axis=0) for i in range(200)]
    session = session_on(make_model(nodes, {"v0": X["x"]}, "v200"))
    assert_same(session.run(None, {"v0": floats(0)}), [floats(0)])
    with pytest.raises(InvalidModel, match=r"too large.*limit"):
        session_on(make_model(nodes, {"v0": floats(1)}, "v200"))
