import numpy as np
import pytest

from tests.support.contrib import extremes
from tests.support.models import floats, make_model, node
from tests.support.native import assert_native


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


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize("k", [0, 1, 5, 17, 40])
def test_top_k_keeps_the_order_of_ties(largest, axis, k):
    only = node("TopK", "x k", "y i", axis=axis, largest=largest)
    model = make_model([only], {"x": (np.float32, ["a", "b"])}, "y i", {"k": np.int64([k])})
    few = np.float32([0, -0.0, 1, -1, np.inf, -np.inf, np.nan, -np.nan, 1e-45])
    rising = np.arange(41 * 300, dtype=np.float32).reshape(41, 300)
    arrays = [
        floats(40, 40),
        floats(45, 333),
        np.random.default_rng(0).choice(few, (50, 70)),
        rising,
    ]
    assert_native(model, *({"x": x} for x in arrays), steps=["top_k"], rtol=0, atol=0)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i1", "i4", "u8"])
@pytest.mark.parametrize("last", [0, 1])
def test_either_end_of_a_tie_in_any_type(dtype, last):
    nodes = [
        node(op_type, "x", f"{op_type}{axis}", axis=axis, select_last_index=last)
        for op_type in ("ArgMax", "ArgMin")
        for axis in (0, 1)
    ]
    model = make_model(nodes, {"x": (dtype, ["a", "b"])}, " ".join(n.output[0] for n in nodes))
    arrays = [extremes(dtype, *shape) for shape in [(600, 3), (5, 70), (1, 1)]]
    arrays.append(np.abs(floats(9, 50) * 2).astype(int).astype(dtype))
    assert_native(model, *({"x": x} for x in arrays), steps=["find_extreme"] * 4)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i1", "i8", "u8"])
@pytest.mark.parametrize(("k", "largest"), [(3, 1), (3, 0), (70, 1), (900, 0)])
def test_top_k_of_long_rows_in_any_type(dtype, k, largest):
    only = node("TopK", "x k", "y i", largest=largest)
    model = make_model([only], {"x": (dtype, ["a", "b"])}, "y i", {"k": np.int64([k])})
    periodic = np.arange(4000) % 16 * 7 + np.arange(4000) // 600
    arrays = [extremes(dtype, 2, 900), np.abs(floats(3, 2001) * 30), periodic[None]]
    assert_native(model, *({"x": x.astype(dtype)} for x in arrays), rtol=0, atol=0)
