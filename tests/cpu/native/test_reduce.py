import numpy as np
import pytest

from tests.support.models import floats, make_model, node, single_op
from tests.support.native import assert_native

REDUCTIONS = "ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin ReduceSum ReduceSumSquare".split()
REDUCTIONS += ["ReduceLogSum", "ReduceLogSumExp"]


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


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("perm", [(0, 1, 2), (2, 0, 1)])
def test_running_sums_are_rounded_only_once(axis, perm):
    nodes = [node("Transpose", "x", "t", perm=perm), node("CumSum", "t axis", "y")]
    model = make_model(nodes, {"x": (np.float32, list("abc"))}, "y", {"axis": axis})
    feeds = [{"x": floats(*shape)} for shape in [(3, 7, 300), (1, 1, 1), (2, 0, 3)]]
    assert_native(model, *feeds, steps=["running_sum"], rtol=0, atol=0)


@pytest.mark.parametrize("op_type", REDUCTIONS)
@pytest.mark.parametrize("shape", [(300, 2), (2, 70, 3), (41, 2, 4), (9, 0)])
def test_short_rows(op_type, shape):
    feeds = {"x": np.abs(floats(*shape))}
    assert_native(make_model([node(op_type, "x axes", "y")], feeds, "y", {"axes": [-1]}), feeds)


@pytest.mark.parametrize("axis", [0, 1])
def test_log_sum_exp_neither_overflows_nor_vanishes(axis):
    inf = np.inf
    feeds = {"x": np.float32([[1e4, 1e4, -inf], [-1e4, -1e4, -inf], [inf, 0, -inf], [-inf] * 3])}
    only = node("ReduceLogSumExp", "x axes", "y")
    assert_native(make_model([only], feeds, "y", {"axes": [axis]}), feeds)
