import numpy as np
import pytest

import epkit
from tests.support.models import floats, make_model, node, single_op
from tests.support.openvino import assert_right, on_openvino, open_session, refusals
from tests.support.oracles import run_plain


@pytest.mark.parametrize(
    ("op_type", "a", "b", "reason"),
    [
        ("Add", np.int64([2**40, 2**31 - 1]), np.int64([1, 1]), "int64"),
        ("Mul", np.int64([2**20]), np.int64([2**20]), "int64"),
        ("Equal", np.int64([2**32 + 5]), np.int64([5]), "int64"),
        ("Gather", np.int64([2**40 + 1, 3]), np.int64([0]), "int64"),
        ("Div", np.int32([2**24 + 1]), np.int32([1]), "int32"),
        ("Add", np.uint8([200]), np.uint8([100]), "8-bit"),
        ("Add", np.float64([1, 1e300]), np.float64([1e-12, 1]), "float64"),
    ],
)
@pytest.mark.parametrize("constant", [False, True])
def test_what_openvino_gets_wrong_is_refused_and_exact(op_type, a, b, reason, constant):
    feeds = {"a": a} if constant else {"a": a, "b": b}
    model = make_model([node(op_type, "a b", "y")], feeds, "y", {"b": b} if constant else {})
    session = open_session(model)
    assert reason in refusals(session)[op_type]
    np.testing.assert_array_equal(session.run(None, feeds)[0], run_plain(model, feeds)[0])


def test_integer_arithmetic_is_claimed_on_request():
    model, feeds = single_op("Add", np.int64([3, -4]), np.int64([5, 1]))
    session = open_session(model, exact_integers=False)
    assert on_openvino(session) == ["Add"]
    assert_right(session, model, feeds)


def test_ids_stay_on_openvino_and_a_wide_mask_is_cast_exactly():
    nodes = [
        node("Gather", "table ids", "e"),
        node("Cast", "mask", "m", to=1),
        node("Mul", "e m", "y"),
    ]
    feeds = {"ids": np.int64([0, -1, 7]), "mask": np.int64([[1], [0], [2**40]])}
    model = make_model(nodes, feeds, "y", {"table": floats(100, 8)})
    session = open_session(model)
    assert on_openvino(session) == ["Gather", "Mul"]
    assert_right(session, model, feeds)


def test_a_slice_to_the_largest_int64_reaches_the_end():
    model, feeds = single_op("Slice", floats(6), np.int64([2]), np.int64([2**63 - 1]))
    session = open_session(model)
    assert on_openvino(session) == ["Slice"]
    assert_right(session, model, feeds)


def test_only_the_nodes_that_openvino_lacks_are_refused():
    nodes = [
        node("Abs", "x", "a"),
        node("Binarizer", "a", "b", domain="ai.onnx.ml", threshold=0.5),
        node("Add", "a b", "c"),
        node("Tanh", "c", "y"),
    ]
    feeds = {"x": floats(3, 3)}
    model = make_model(nodes, feeds, "y")
    session = open_session(model)
    assert on_openvino(session) == ["Abs", "Add", "Tanh"]
    assert refusals(session) == {"Binarizer": "OpenVINO does not know the operator"}
    assert_right(session, model, feeds)


@pytest.mark.parametrize("bad", [5, -6, 2**32 + 1])
@pytest.mark.parametrize(
    ("op_type", "rows", "index_shape"),
    [("Gather", 5, (2,)), ("Gather", "n", (2,)), ("GatherElements", 5, (1, 2))],
)
def test_an_index_out_of_range_is_an_error(op_type, rows, index_shape, bad):
    inputs = {"x": ("float32", [rows, 2]), "i": ("int64", index_shape)}
    model = make_model([node("Neg", "x", "n"), node(op_type, "n i", "y")], inputs, "y")
    for _ in ("compiled", "from the cache"):
        session = open_session(model)
        assert on_openvino(session) == ["Neg", op_type]
        with pytest.raises(epkit.RunError, match=f"index {bad} is out of range"):
            session.run(None, {"x": floats(5, 2), "i": np.int64([0, bad]).reshape(index_shape)})
        good = {"x": floats(5, 2), "i": np.int64([4, -5]).reshape(index_shape)}
        assert_right(session, model, good)


def test_each_column_of_nd_indices_is_checked_against_its_own_axis():
    model, feeds = single_op("GatherND", floats(5, 2), np.int64([[4, 1]]))
    session = open_session(model)
    assert on_openvino(session) == ["GatherND"]
    assert_right(session, model, feeds)
    with pytest.raises(epkit.RunError, match="size 2"):
        session.run(None, {**feeds, "x1": np.int64([[1, 4]])})


def test_indices_that_openvino_computes_are_checked_too():
    nodes = [node("ArgMax", "x", "i"), node("Gather", "table i", "y")]
    model = make_model(nodes, {"x": floats(3)}, "y", {"table": floats(2, 4)})
    session = open_session(model)
    assert on_openvino(session) == ["ArgMax", "Gather"]
    assert_right(session, model, {"x": np.float32([0, 1, 0])})
    with pytest.raises(epkit.RunError, match="index 2"):
        session.run(None, {"x": np.float32([0, 0, 1])})


def test_a_constant_index_is_checked_against_a_dynamic_axis():
    inputs = {"x": ("float32", ["n", 2])}
    model = make_model([node("Gather", "x i", "y")], inputs, "y", {"i": np.int64([3])})
    session = open_session(model)
    assert on_openvino(session) == ["Gather"]
    assert_right(session, model, {"x": floats(4, 2)})
    with pytest.raises(epkit.EpkitError, match="3"):
        session.run(None, {"x": floats(3, 2)})


@pytest.mark.parametrize(
    ("op_type", "arrays", "attributes"),
    [
        ("Mod", [np.float32([1e10]), np.float32([3])], {"fmod": 1}),
        ("ReduceMax", [np.float32([-np.inf, -np.inf])], {}),
        ("Conv", [floats(1, 1, 8, 4), floats(4, 1, 3, 3)], {"strides": [1, 2]}),
        ("GatherElements", [floats(3, 5), np.int64([[2, 0]])], {}),
        ("LRN", [floats(1, 4, 2, 2)], {"size": 3, "bias": 0.5}),
        ("LRN", [floats(1, 4, 2, 2)], {"size": 2, "alpha": 2.0}),
        ("Pad", [floats(3), np.int64([-2, 1])], {}),
        ("Range", [np.float32(0), np.float32(1e-4), np.float32(0.25)], {}),
        ("ReverseSequence", [floats(3, 2), np.int64([0, 2])], {}),
        ("RNN", [floats(3, 1, 2), floats(1, 2, 2), floats(1, 2, 2), None, np.int32([1])], {}),
        ("Slice", [floats(4), *np.int64([[3], [0], [0], [-(2**40)]])], {}),
        ("TopK", [floats(4), np.int64([0])], {"outputs": 2}),
        ("Tile", [floats(2, 3, 4, 5), np.int64([2, 2, 2, 2])], {}),
    ],
)
def test_operators_that_openvino_computes_differently_are_right(op_type, arrays, attributes):
    model, feeds = single_op(op_type, *arrays, opset=17, **attributes)
    session = open_session(model)
    assert "OpenVINO" in refusals(session)[op_type]
    assert_right(session, model, feeds)


@pytest.mark.parametrize(("activation", "claimed"), [("Relu", ["FusedGemm"]), ("Tanh", [])])
def test_only_the_deviating_form_of_an_operator_is_refused(activation, claimed):
    arrays = floats(2, 3), floats(3, 4), floats(4)
    model, feeds = single_op("FusedGemm", *arrays, domain="com.microsoft", activation=activation)
    session = open_session(model)
    assert on_openvino(session) == claimed
    assert_right(session, model, feeds)


def test_a_refused_operator_can_still_run_as_its_function_body():
    model, feeds = single_op("ThresholdedRelu", np.float32([-np.inf, 0.5, 2]))
    session = open_session(model)
    assert on_openvino(session) == ["ThresholdedRelu"]
    assert_right(session, model, feeds)
