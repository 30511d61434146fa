"""Ranges and sums of integers, and the gathers that pick single points."""

import numpy as np
import pytest

from epkit_api import RunError
from tests.support.contrib import codes
from tests.support.models import floats, make_model, node, single_op
from tests.support.native import assert_native, cpu_session
from tests.support.oracles import assert_same, run_plain


def extremes(dtype, *shape, seed=0):
    limits = np.iinfo(dtype)
    choices = np.array([limits.min, limits.max, limits.max - 1, -1, 0, 1, 2**24 + 1, 2**24], dtype)
    return choices[codes(np.uint8, *shape, seed=seed, bits=3)]


@pytest.mark.parametrize(("inputs", "step"), [("past total", 1), ("total past", -3)])
def test_range_between_sizes(inputs, step):
    nodes = [
        node("Shape", "x", "shape"),
        node("Gather", "shape zero", "past"),
        node("Gather", "shape one", "total"),
        node("Range", f"{inputs} step", "y"),
    ]
    constants = {"zero": 0, "one": 1, "step": step}
    model = make_model(nodes, {"x": (np.float32, ["past", "total"])}, "y", constants)
    feeds = [{"x": floats(*shape)} for shape in [(3, 140), (0, 1), (4, 4), (5, 2)]]
    assert_native(model, *feeds, steps=["index_range"])


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize(("op_type", "axis"), [("ReduceSum", [1]), ("CumSum", -1)])
def test_sums_along_rows(op_type, axis, dtype):
    only = node(op_type, "x axis", "y")
    model = make_model([only], {"x": (dtype, ["a", "b"])}, "y", {"axis": axis})
    feeds = [{"x": extremes(dtype, *shape)} for shape in [(3, 37), (1, 1), (0, 2), (2, 0)]]
    assert_native(model, *feeds, steps=["index_sum"])


@pytest.mark.parametrize(
    ("op_type", "axis", "options"),
    [("ReduceSum", [0], {}), ("CumSum", 1, {"reverse": 1}), ("CumSum", 1, {"exclusive": 1})],
)
def test_other_sums_keep_their_meaning(op_type, axis, options):
    feeds = {"x": extremes(np.int64, 4, 4)}
    model = make_model([node(op_type, "x axis", "y", **options)], feeds, "y", {"axis": axis})
    assert_same(cpu_session(model).run(None, feeds), run_plain(model, feeds))


@pytest.mark.parametrize("table", [floats(4, 5, 6), floats(4, 5, 6) > 0], ids=["float", "bool"])
def test_gathering_points(table):
    cases = [
        ("GatherElements", (9, 5, 6), {"axis": 0}),
        ("GatherElements", (4, 900, 6), {"axis": 1}),
        ("GatherElements", (4, 5, 0), {"axis": -1}),
        ("GatherND", (7, 2, 3), {}),
        ("GatherND", (2,), {}),
        ("GatherND", (4, 3, 1), {"batch_dims": 1}),
        ("GatherND", (4, 5, 1), {"batch_dims": 2}),
    ]
    for op_type, shape, options in cases:
        indices = codes(np.int32 if "Elements" in op_type else np.int64, *shape, bits=3)
        assert_native(*single_op(op_type, table, indices, **options), steps=["gather_points"])


@pytest.mark.parametrize(
    ("table", "reduction"),
    [(floats(4, 5, 6), "none"), (floats(4, 5, 6) > 0, "none"), (floats(4, 5, 6), "add")],
)
def test_scattering_points_of_which_some_coincide(table, reduction):
    cases = [
        ("ScatterElements", (9, 5, 6), (9, 5, 6), {"axis": 0}),
        ("ScatterElements", (4, 90, 6), (4, 90, 6), {"axis": 1}),
        ("ScatterElements", (4, 5, 0), (4, 5, 0), {"axis": -1}),
        ("ScatterND", (7, 2, 3), (7, 2), {}),
        ("ScatterND", (2,), (6,), {}),
        ("ScatterND", (9, 1), (9, 5, 6), {}),
    ]
    for op_type, shape, update_shape, options in cases:
        indices = codes(np.int32 if "Elements" in op_type else np.int64, *shape, bits=3)
        updates = floats(*update_shape).clip(0).astype(table.dtype)
        model, feeds = single_op(op_type, table, indices, updates, reduction=reduction, **options)
        kernel = "add_to_points" if reduction == "add" else "scatter_points"
        assert_native(model, feeds, steps=[kernel])


@pytest.mark.parametrize("index", [5, -6])
def test_an_update_outside_the_table_is_an_error(index):
    model, feeds = single_op("ScatterND", floats(9, 5), np.array([[8, 4], [0, index]]), floats(2))
    with pytest.raises(RunError, match=f"index {index} is out of range for an axis of size 5"):
        cpu_session(model).run(None, feeds)


def test_indices_may_cover_only_a_corner():
    model, feeds = single_op("GatherElements", floats(4, 5), np.array([[3, 0]]))
    assert_same(cpu_session(model).run(None, feeds), run_plain(model, feeds))


@pytest.mark.parametrize("index", [5, -6])
def test_a_point_outside_the_table_is_an_error(index):
    model, feeds = single_op("GatherND", floats(9, 5), np.array([[8, 4], [0, index]]))
    with pytest.raises(RunError, match=f"index {index} is out of range for an axis of size 5"):
        cpu_session(model).run(None, feeds)
