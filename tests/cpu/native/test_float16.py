import numpy as np
import pytest
from onnx import TensorProto

from tests.support.models import floats, make_model, node, single_op
from tests.support.native import assert_native, cpu_session


def halves(*shape):
    return floats(*shape).astype(np.float16)


def test_a_block_computes_in_float32_between_two_casts():
    nodes = [
        node("MatMul", "x w", "a"),
        node("Add", "a b", "c"),
        node("Relu", "c", "d"),
        node("Transpose", "d", "e"),
        node("Transpose", "e", "f"),
        node("LayerNormalization", "f b", "y"),
    ]
    model = make_model(
        nodes, {"x": (np.float16, ["n", 9])}, "y", {"w": halves(9, 20), "b": halves(20)}
    )
    steps = ["chain", "matmul", "normalize", "chain"]
    assert_native(model, {"x": halves(5, 9)}, steps=steps, rtol=4e-3, atol=4e-3)


def test_what_depends_on_rounding_still_sees_it():
    nodes = [
        node("Add", "x tiny", "sum"),
        node("Equal", "sum x", "same"),
        node("Floor", "sum", "whole"),
        node("Cast", "sum", "wide", to=TensorProto.FLOAT),
        node("Div", "x zero", "huge"),
        node("Clip", "huge zero", "clipped"),
    ]
    constants = {"tiny": np.float16(-1e-4), "zero": np.float16(0)}
    x = np.array([1, 2, 1024], np.float16)
    assert_native(
        make_model(nodes, {"x": x}, "same whole wide clipped", constants), {"x": x}, rtol=0, atol=0
    )


def test_every_half_survives_the_casts_and_every_float_rounds_as_in_numpy():
    every = np.arange(2**16, dtype=np.uint16).view(np.float16)
    exact = every[np.isfinite(every)].astype(np.float32)
    ties = (exact[:-1] + exact[1:]) / 2
    wide = np.concatenate(
        [ties, np.nextafter(ties, 9), np.array([65519.9, 65520, 1e9, np.nan, -np.inf], np.float32)]
    )
    nodes = [
        node("Cast", "h", "up", to=TensorProto.FLOAT),
        node("Cast", "f", "down", to=TensorProto.FLOAT16),
    ]
    feeds = {"h": np.where(np.isnan(every), np.float16("nan"), every), "f": wide}
    assert_native(make_model(nodes, feeds, "up down"), feeds, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("dtype", "steps"),
    [
        (np.float16, ["chain", "matmul", "matmul", "chain"]),
        (np.float32, ["matmul", "chain", "matmul"]),
    ],
)
def test_gelu_is_known_by_a_rounded_constant_only_in_float16(dtype, steps):
    nodes = [
        node("MatMul", "x w", "a"),
        node("Div", "a root", "b"),
        node("Erf", "b", "c"),
        node("Add", "c one", "d"),
        node("Mul", "a d", "e"),
        node("Mul", "e half", "f"),
        node("MatMul", "f v", "y"),
    ]
    weights = {"w": halves(9, 20) / 4, "v": halves(20, 3) / 4}
    numbers = {**weights, "root": np.float16(2**0.5), "one": 1, "half": 0.5}
    constants = {name: np.array(number, dtype) for name, number in numbers.items()}
    feeds = {"x": halves(5, 9).astype(dtype)}
    model = make_model(nodes, feeds, "y", constants)
    assert_native(model, feeds, steps=steps, rtol=4e-3, atol=4e-3)


def test_a_guard_against_overflow_sees_it():
    feeds = {"x": np.float16([300, 1])}
    model = make_model([node("Mul", "x x", "t"), node("IsInf", "t", "y")], feeds, "y")
    assert cpu_session(model).run(None, feeds)[0].tolist() == [True, False]


@pytest.mark.parametrize("seed", [{}, {"seed": 1.0}])
@pytest.mark.parametrize("dtype", [{}, {"dtype": TensorProto.FLOAT16}])
def test_noise_keeps_its_type(seed, dtype):
    model, feeds = single_op("RandomNormalLike", halves(3), **seed, **dtype)
    assert cpu_session(model).run(None, feeds)[0].dtype == np.float16


def test_a_type_that_only_a_later_opset_allows_is_the_results_too():
    assert_native(*single_op("Celu", halves(9), opset=21), rtol=2e-3)


def test_a_table_is_not_widened_only_to_be_updated():
    model, feeds = single_op("ScatterND", halves(9, 4), np.int64([[2]]), halves(1, 4))
    assert_native(model, feeds, steps=["scatter_points"], rtol=0, atol=0)
