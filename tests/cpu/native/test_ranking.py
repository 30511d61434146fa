import numpy as np
import pytest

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
