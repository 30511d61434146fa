"""Weights that fit in 16 bits are kept in those, and give what they would in float32."""

import ml_dtypes
import numpy as np
import pytest

from epkit_cpu.packing import floats as recipes
from tests.support.convolutions import filters
from tests.support.models import floats, make_model, node
from tests.support.native import assert_native, builds, cpu_session

HALVES = pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])


@pytest.fixture
def chosen(monkeypatch):
    """For each weight packed so far, its type and the bytes of an element as it was read."""
    found, narrowest = [], recipes._narrowest

    def note(machine, weights):
        name, narrow = narrowest(machine, weights)
        found.append((name.lower(), weights.itemsize))
        return name, narrow

    monkeypatch.setattr(recipes, "_narrowest", note)
    return found


def product(op_type, weights, shape, **attributes):
    inputs = {"x": (weights.dtype, list(shape))}
    return make_model(
        [node(op_type, "x w", "y", **attributes)], inputs, "y", {"w": weights}, opset=22
    )


@HALVES
@pytest.mark.parametrize("rows", [1, 40])
@pytest.mark.parametrize("is_widened", [False, True])
def test_every_number_comes_back(dtype, rows, is_widened, chosen):
    every = np.arange(2**16, dtype=np.uint16).view(dtype)[None]
    every = np.where(np.isnan(every.astype(np.float32)), dtype("nan"), every)
    weights = every.astype(np.float32) if is_widened else every
    feeds = {"x": np.ones((rows, 1), weights.dtype)}
    for build in builds():
        (y,) = cpu_session(product("MatMul", weights, (rows, 1)), kernels=build).run(None, feeds)
        np.testing.assert_array_equal(y[-1:].astype(np.float32), every.astype(np.float32))
    assert set(chosen) == {(np.dtype(dtype).name, weights.itemsize)}


@HALVES
@pytest.mark.parametrize("place", [1, 2999])
@pytest.mark.parametrize("odd", [1 + 2**-23, 2**-140])
def test_one_weight_that_does_not_fit_keeps_all_in_float32(dtype, place, odd, chosen):
    weights = floats(1, 3000).astype(dtype).astype(np.float32)
    weights[0, place] = odd
    feeds = {"x": np.ones((1, 1), np.float32)}
    assert_native(product("MatMul", weights, (1, 1)), feeds, steps=["matmul"], rtol=0, atol=0)
    assert set(chosen) == {("float32", 4)}


@HALVES
@pytest.mark.parametrize(
    ("op_type", "layout", "shape", "attributes", "kernel"),
    [
        ("MatMul", (19, 150), (1, 19), {}, "matmul"),
        ("MatMul", (1100, 33), (45, 1100), {}, "matmul"),
        ("MatMul", (3, 21, 70), (3, 45, 21), {}, "matmul"),
        ("Gemm", (70, 37), (45, 37), {"transB": 1}, "matmul"),
        ("Conv", (70, 37, 1, 1), (1, 37, 7, 7), {}, "matmul"),
        ("Conv", (20, 3, 3, 3), (1, 3, 9, 9), {}, "conv"),
        ("Conv", (40, 20, 5), (1, 40, 50), {"group": 2}, "conv"),
        ("Conv", (70, 32, 3, 3), (1, 32, 12, 12), {"pads": [1] * 4}, "winograd"),
    ],
)
def test_each_kernel_reads_them(dtype, op_type, layout, shape, attributes, kernel, chosen):
    weights = filters(*layout).astype(dtype).astype(np.float32)
    model = product(op_type, weights, shape, **attributes)
    assert_native(model, {"x": floats(*shape)}, steps=[kernel], atol=1e-4)
    assert set(chosen) == {(np.dtype(dtype).name, 4)}


def test_a_block_of_bfloat16_runs_natively(chosen):
    nodes = [node("MatMul", "x w", "a"), node("Add", "a b", "c"), node("Softmax", "c", "y")]
    numbers = {"w": floats(9, 20) / 4, "b": floats(20), "x": floats(5, 9)}
    constants = {name: array.astype(ml_dtypes.bfloat16) for name, array in numbers.items()}
    feeds = {"x": constants.pop("x")}
    steps = ["chain", "matmul", "softmax", "chain"]
    assert_native(make_model(nodes, feeds, "y", constants), feeds, steps=steps, rtol=3e-2)
    assert set(chosen) == {("bfloat16", 2)}
