"""Partitions as plans: merged products, second plans, and stored ones."""

import numpy as np
import pytest

import epkit
from tests.support.agreement import assert_agrees
from tests.support.emitting import on_toy, steps_of
from tests.support.models import floats, make_model, node
from toy_provider.provider import ToyProvider

LIVE_AND_COMPILED = pytest.mark.parametrize("compiled", [False, True], ids=["live", "compiled"])


@pytest.mark.parametrize("biased", ["", "a", "abc"])
def test_products_that_share_their_input_are_merged(biased):
    nodes, constants = [], {}
    for name, columns in zip("abc", (3, 5, 3), strict=True):
        constants[f"w{name}"] = floats(4, columns, seed=ord(name))
        nodes.append(node("MatMul", f"x w{name}", f"p{name}" if name in biased else name))
        if name in biased:
            constants[f"b{name}"] = floats(columns, seed=ord(name))
            nodes.append(node("Add", f"b{name} p{name}", name))
    nodes += [node("Mul", "a c", "y"), node("Tanh", "b", "z")]
    model = make_model(nodes, {"x": (np.float32, ["n", "m", 4])}, "y z", constants)
    session = on_toy(model)
    assert steps_of(session).endswith(" 1 matmul")
    assert assert_agrees(session, model, {"x": floats(2, 3, 4)})


def test_products_that_disagree_on_their_depth_refuse_the_input():
    nodes = [node("MatMul", "x v", "a"), node("MatMul", "x w", "b"), node("Add", "a b", "y")]
    weights = {"v": floats(4, 2), "w": floats(5, 2)}
    session = on_toy(make_model(nodes, {"x": (np.float32, ["n", "k"])}, "y", weights))
    with pytest.raises(epkit.InvalidArgument, match="MatMul"):
        session.run(None, {"x": floats(3, 4)})


@LIVE_AND_COMPILED
def test_a_failed_assumption_is_planned_for_once(compiled, monkeypatch):
    """A compiled model brings its second plan."""
    started, start = [], ToyProvider.start
    monkeypatch.setattr(ToyProvider, "start", lambda *args: started.append(1) or start(*args))
    inputs = {"x": (np.float32, ["n", 4]), "z": (np.float32, ["m", 4])}
    model = make_model([node("Add", "x z", "y")], inputs, "y")
    session, counts = on_toy(model, compiled=compiled), []
    for n, m in [(3, 3), (3, 1), (5, 1), (2, 2)]:
        assert assert_agrees(session, model, {"x": floats(n, 4), "z": floats(m, 4, seed=1)})
        counts.append(len(started))
    assert (counts[0] == counts[1]) == compiled
    assert counts[1] == counts[2] == counts[3]


@LIVE_AND_COMPILED
def test_an_empty_batch_and_an_empty_depth(compiled):
    nodes = [node("MatMul", "x z", "a"), node("Add", "a b", "c"), node("Softmax", "c", "y")]
    inputs = {"x": (np.float32, ["n", "k"]), "z": (np.float32, ["k", 3])}
    model = make_model(nodes, inputs, "y", {"b": floats(3)})
    session = on_toy(model, compiled=compiled)
    for n, k in [(0, 4), (2, 0), (2, 4)]:
        assert assert_agrees(session, model, {"x": floats(n, k), "z": floats(k, 3)})


def test_a_stored_weight_is_not_taken_for_the_empty_one_before_it():
    nodes = [node("Concat", "x nothing", "a", axis=0), node("MatMul", "a w", "y")]
    weights = {"nothing": floats(0, 4), "w": floats(4, 300)}
    model = make_model(nodes, {"x": (np.float32, ["n", 4])}, "y", weights)
    assert assert_agrees(on_toy(model, compiled=True), model, {"x": floats(2, 4)})
