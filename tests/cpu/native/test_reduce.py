import numpy as np
import pytest

from tests.support.contrib import extremes
from tests.support.models import floats, make_model, node, single_op
from tests.support.native import assert_native

REDUCTIONS = "ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin ReduceSum ReduceSumSquare".split()
REDUCTIONS += ["ReduceLogSum", "ReduceLogSumExp"]
LINES = [(2, 37, 70), (300, 3, 1), (1, 1, 1), (2, 0, 3)]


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
@pytest.mark.parametrize("shape", [(1300, 2), (2, 70, 3), (41, 2, 4), (9, 0), (150, 31), (70, 1)])
def test_short_rows(op_type, shape):
    feeds = {"x": np.abs(floats(*shape))}
    assert_native(make_model([node(op_type, "x axes", "y")], feeds, "y", {"axes": [-1]}), feeds)


@pytest.mark.parametrize("axis", [0, 1])
def test_log_sum_exp_neither_overflows_nor_vanishes(axis):
    inf = np.inf
    feeds = {"x": np.float32([[1e4, 1e4, -inf], [-1e4, -1e4, -inf], [inf, 0, -inf], [-inf] * 3])}
    only = node("ReduceLogSumExp", "x axes", "y")
    assert_native(make_model([only], feeds, "y", {"axes": [axis]}), feeds)


def along_each_axis(op_type, dtype, **attributes):
    axes = {f"axis{i}": i if op_type == "CumSum" else [i] for i in range(3)}
    nodes = [node(op_type, f"x {axis}", f"along_{axis}", **attributes) for axis in axes]
    outputs = " ".join(n.output[0] for n in nodes)
    return make_model(nodes, {"x": (dtype, list("abc"))}, outputs, axes)


@pytest.mark.parametrize("op_type", [*REDUCTIONS, "ReduceProd"])
def test_reductions_of_doubles(op_type):
    arrays = [np.abs(floats(*shape).astype(float) / 3) for shape in LINES]
    arrays.append(extremes(float, 9, 2, 20))
    assert_native(
        along_each_axis(op_type, float), *({"x": x} for x in arrays), rtol=1e-13, atol=1e-14
    )


@pytest.mark.parametrize("dtype", ["i1", "u1", "i4", "u4", "i8", "u8", "?"])
def test_reductions_of_integers_are_exact_and_wrap(dtype):
    wide = "Sum Prod L1 SumSquare".split() if np.dtype(dtype).itemsize > 1 else []
    for name in ("Max", "Min", *wide):
        feeds = ({"x": extremes(dtype, *shape)} for shape in LINES)
        assert_native(along_each_axis("Reduce" + name, dtype), *feeds)


def test_a_product_does_not_overflow_on_the_way():
    arrays = [floats(*shape) for shape in LINES]
    arrays.append(np.tile(np.float32([1e30, 1e30, 1e-30, 1e-30]), (2, 1, 30)))
    assert_native(
        along_each_axis("ReduceProd", "f"),
        *({"x": x} for x in arrays),
        steps=["fold"] * 3,
        rtol=1e-6,
        atol=0,
    )


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "u8"])
@pytest.mark.parametrize(("exclusive", "reverse"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_every_kind_of_running_sum(dtype, exclusive, reverse):
    model = along_each_axis("CumSum", dtype, exclusive=exclusive, reverse=reverse)
    feeds = ({"x": extremes(dtype, *shape)} for shape in LINES)
    assert_native(model, *feeds, steps=["running_sum"] * 3, rtol=0, atol=0)


@pytest.mark.parametrize("op_type", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_softmax_of_short_rows_and_of_columns(op_type, dtype):
    nodes = [node(op_type, "x", f"y{axis}", axis=axis) for axis in range(3)]
    model = make_model(nodes, {"x": (dtype, list("abc"))}, "y0 y1 y2")
    arrays = [
        floats(*shape) * 9
        for shape in [*LINES, (2, 300, 5), (1, 150, 47), (1, 37, 81), (1, 2, 5000)]
    ]
    feeds = ({"x": x.astype(dtype)} for x in [*arrays, extremes("f", 40, 2, 3)])
    assert_native(model, *feeds, rtol=1e-5 if dtype == "f4" else 1e-13, atol=1e-30)
