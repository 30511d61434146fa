import numpy as np
import pytest

from tests.support.models import floats, make_model, node, single_op
from tests.support.native import assert_native

REDUCTIONS = "ReduceL2 ReduceMax ReduceMean ReduceMin ReduceSum ReduceSumSquare".split()


@pytest.mark.parametrize("op_type", REDUCTIONS)
@pytest.mark.parametrize("axes", [[0], [1], [-1], [0, 2], [0, 1, 2]])
def test_axes_of_any_layout(op_type, axes):
    nodes = [
        node(op_type, "x axes", "y", keepdims=0),
        node("Transpose", "x", "t", perm=[2, 0, 1]),
        node(op_type, "t axes", "z"),
    ]
    model = make_model(nodes, {"x": (np.float32, list("abc"))}, "y z", {"axes": axes})
    special = floats(3, 5, 21)
    special[0, 0, 0], special[1, 2, 20], special[2, 4, 3] = np.nan, np.inf, -np.inf
    positive = [1 + np.abs(floats(*shape)) for shape in [(1, 1, 1), (2, 700, 19), (3, 2, 300)]]
    assert_native(model, *({"x": x} for x in [special, *positive]))


@pytest.mark.parametrize("op_type", REDUCTIONS)
@pytest.mark.parametrize("shape", [(2, 0, 3), (0, 2, 3), (2, 3, 0)])
def test_empty(op_type, shape):
    feeds = {"x": floats(*shape)}
    assert_native(make_model([node(op_type, "x axes", "y")], feeds, "y", {"axes": [1]}), feeds)


@pytest.mark.parametrize("op_type", ["GlobalAveragePool", "GlobalMaxPool"])
def test_global_pooling(op_type):
    assert_native(*single_op(op_type, floats(2, 19, 5, 7)), steps=["reduce"])


@pytest.mark.parametrize("op_type", ["ArgMax", "ArgMin"])
@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("keepdims", [0, 1])
@pytest.mark.parametrize("perm", [(0, 1, 2), (0, 2, 1)])
def test_the_first_extreme_is_found_and_a_nan_beats_all(op_type, axis, keepdims, perm):
    nodes = [
        node("Transpose", "x", "t", perm=perm),
        node(op_type, "t", "y", axis=axis, keepdims=keepdims),
    ]
    rng = np.random.default_rng(0)
    few = np.float32([0, -0.0, 1, -1, np.inf, -np.inf, np.nan])
    arrays = [
        floats(3, 37, 70),
        floats(1, 1, 1),
        *(rng.choice(few[:n], (2, 19, 33)) for n in (2, 4, 6, 7)),
        *(np.full((2, 5, 18), x, np.float32) for x in few[4:]),
    ]
    model = make_model(nodes, {"x": (np.float32, list("abc"))}, "y")
    assert_native(model, *({"x": x} for x in arrays), steps=["find_extreme"])
