"""Elementwise operators on every element type but float32."""

import numpy as np
import onnx
import pytest

from epkit_api import RunError
from tests.support.contrib import extremes
from tests.support.models import floats, make_model, node, single_op
from tests.support.native import assert_native, cpu_session

INTEGERS = [np.dtype(f"{sign}{size}") for size in (1, 2, 4, 8) for sign in "iu"]
ALL = [np.dtype(bool), *INTEGERS, *map(np.dtype, "efd")]


def each(nodes, feeds, constants=None, inputs=None):
    outputs = " ".join(n.output[0] for n in nodes)
    return make_model(nodes, inputs or feeds, outputs, constants)


@pytest.mark.parametrize("dtype", [*INTEGERS, np.dtype(float)], ids=str)
def test_every_operator_is_exact_and_wraps(dtype):
    binary = "Add Sub Mul Min Max Equal Less LessOrEqual Greater GreaterOrEqual".split()
    binary += ["Div"] if dtype.kind == "f" else ["BitwiseAnd", "BitwiseOr", "BitwiseXor"]
    unary = {"u": "BitwiseNot", "i": "BitwiseNot Neg Relu", "f": "Neg Relu"}[dtype.kind].split()
    nodes = [node("Transpose", "t", "b"), *(node(op, "a b", op) for op in binary)]
    nodes += [node(op, "a", op) for op in ("Abs", "Sign", *unary)]
    nodes += [node("Where", "Less a b", "Where")]
    model = each(nodes, None, inputs={"a": (dtype, ["i", 1, "k"]), "t": (dtype, ["l", "j"])})
    sizes = [(2, 3, 300, 300), (1, 1, 1, 1), (2, 5, 7, 1), (0, 2, 3, 3), (2, 2, 0, 0)]
    feeds = [
        {"a": extremes(dtype, i, 1, k), "t": extremes(dtype, n, j, seed=1)} for i, j, k, n in sizes
    ]
    assert_native(model, *feeds, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", INTEGERS[1::2], ids=str)
def test_shifts_by_any_amount(dtype):
    nodes = [node("BitShift", "a n", way, direction=way) for way in ("LEFT", "RIGHT")]
    feeds = {"a": extremes(dtype, 30, 1), "n": np.array([*range(70), 255], dtype)}
    assert_native(each(nodes, feeds), feeds)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_division(dtype):
    nodes = [node("Div", "a d", "q"), node("Mod", "a d", "m"), node("Mod", "a d", "r", fmod=1)]
    divisors = extremes(dtype, 40, seed=1)
    large = {"a": extremes(dtype, 40, 1), "d": divisors + (divisors == 0)}
    small = {"a": (floats(40, 1) * 2**28).astype(int), "d": np.r_[-20:0, 1:21]}
    small = {name: array.astype(dtype) for name, array in small.items()}
    assert_native(each(nodes, large), large, small, steps=["chain"] * 3)


@pytest.mark.parametrize("dtype", [np.int64, np.int16])
def test_division_by_zero_is_an_error_of_that_node(dtype):
    feeds = {"a": np.ones((4, 2), dtype), "d": np.array([1, 0], dtype)}
    nodes = [node("Add", "a a", "b"), node("Div", "b d", "c"), node("Neg", "c", "y")]
    with pytest.raises(RunError, match=r"Div.*division by zero"):
        cpu_session(make_model(nodes, feeds, "y")).run(None, feeds)


@pytest.mark.parametrize("dtype", ALL, ids=str)
def test_every_cast(dtype):
    is_float = dtype.kind == "f"
    left_out = [np.uint64] * is_float + [np.float16] * (dtype == np.float64)
    codes = [onnx.helper.np_dtype_to_tensor_dtype(to) for to in ALL if to not in left_out]
    x = abs(floats(131) * 30).astype(dtype) if is_float else extremes(dtype, 131)
    nodes = [node("Cast", "x", f"y{to}", to=to) for to in codes]
    assert_native(each(nodes, {"x": x}), {"x": x}, rtol=0, atol=0)


def test_one_pass_serves_a_chain_of_many_types():
    nodes = [
        node("Mul", "i i", "square"),
        node("Cast", "square", "wide", to=11),
        node("Div", "wide d", "ratio"),
        node("Cast", "ratio", "single", to=1),
        node("Cast", "single", "half", to=10),
        node("Cast", "half", "rounded", to=1),
        node("Less", "rounded x", "mask"),
        node("Cast", "mask", "y", to=2),
    ]
    feeds = {"i": np.arange(5000), "d": np.float64([3e3]), "x": floats(3, 5000) * 4000}
    feeds["i"] = np.tile(feeds["i"], (3, 1))
    assert_native(make_model(nodes, feeds, "y"), feeds, steps=["chain"])


@pytest.mark.parametrize("dtype", INTEGERS[:4], ids=str)
@pytest.mark.parametrize("zero", [0, 101])
def test_codes_of_8_and_16_bits(dtype, zero):
    ties = np.arange(-70000, 70000, 97.5, dtype=np.float32) / 4
    feeds = {
        "x": np.concatenate([ties, ties[700:740] / 64, [np.inf, -np.inf]], dtype="f"),
        "q": extremes(dtype, 77),
    }
    nodes = [node("QuantizeLinear", "x s z", "codes"), node("DequantizeLinear", "q s z", "y")]
    model = each(nodes, feeds, {"s": np.float32(0.25), "z": dtype.type(zero)})
    assert_native(model, feeds, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float64])
def test_clipping_and_small_powers(dtype):
    nodes = [
        node("Clip", "a low high", "both"),
        node("Clip", "a high low", "crossed"),
        node("Clip", "a low", "above"),
        node("Clip", "a - high", "below"),
        node("Pow", "a two", "square"),
        node("Pow", "a three", "cube"),
    ]
    feeds, numbers = {"a": extremes(dtype, 40, 3)}, {"low": -1, "high": 2**24, "two": 2, "three": 3}
    model = each(nodes, feeds, {name: dtype(number) for name, number in numbers.items()})
    assert_native(model, feeds, steps=["chain"] * 6, rtol=0, atol=0)


def test_broadcasting_over_many_axes():
    a, b = extremes(np.int64, 2, 1, 2, 1, 2, 1), extremes(np.int64, 3, 1, 3, 1, 3)
    assert_native(*single_op("Sub", a, b), steps=["chain"])


def test_clipping_a_scalar_by_a_bound_of_symbolic_size():
    inputs = {"x": (np.int64, []), "low": (np.int64, ["n"])}
    model = make_model([node("Clip", "x low", "y")], inputs, "y")
    assert_native(model, {"x": np.array(1), "low": np.int64([2])})


def test_functions_of_doubles_are_within_a_few_last_places():
    every_exponent = np.arange(0, 2**64, 2**52 + 2**41 + 1, dtype=np.uint64).view(float)
    x = np.r_[
        every_exponent, np.linspace(-750, 750, 2001), 1 + floats(99) / 99, extremes(float, 40)
    ]
    names = (
        "Acosh Asinh Atanh Ceil Cosh Exp Floor Log Reciprocal Round Sigmoid Softsign Sqrt".split()
    )
    model = each([node(name, "x", name) for name in names], {"x": x})
    assert_native(model, {"x": x}, rtol=1e-15, atol=1e-307)
