import decimal
import math

import ml_dtypes
import numpy as np
import pytest

from epkit_api.errors import EpkitError, RunError
from tests.support.models import floats, single_op
from tests.support.oracles import assert_same, check_inference, run_onnxruntime, run_op

INT64 = np.iinfo(np.int64)
FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]
UNARY = (
    "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Expm1 Floor Log Log1p Neg "
    "Reciprocal Round Sign Sin Sinh Sqrt Tan Tanh"
).split()


def result(op_type, *arrays, **options):
    return run_op(op_type, *arrays, **options)[0].tolist()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(), (0, 2)])
def test_scalars_and_empty_tensors_keep_their_type(shape, dtype):
    x = np.full(shape, 0.5, dtype)
    binary = "Add Div Max Mean Min Mod Mul Pow Sub Sum".split()
    for op_type in [*UNARY, "Clip", *binary]:
        (y,) = run_op(op_type, *[x] * (2 if op_type in binary else 1), opset=29)
        assert isinstance(y, np.ndarray) and (y.dtype, y.shape) == (x.dtype, shape), op_type


def exact_erf(x):
    """By its Maclaurin series, since not every C library's is within an ulp."""
    with decimal.localcontext(prec=45):
        total = power = decimal.Decimal(x)
        factor = -power * power
        for n in range(1, 25 + int(3.5 * x * x)):
            power *= factor / n
            total += power / (2 * n + 1)
        return float(total * 2 / decimal.Decimal("3.14159265358979323846264338").sqrt())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_erf_is_within_two_units_in_the_last_place(dtype):
    x = np.concatenate([np.linspace(-7, 7, 40_001), np.geomspace(1e-30, 1, 2000)]).astype(dtype)
    wanted = np.array(list(map(exact_erf if dtype == np.float64 else math.erf, x.tolist())))
    (got,) = run_op("Erf", x)
    assert (np.abs(got - wanted) <= 2 * np.spacing(np.abs(wanted).astype(dtype))).all()


def test_erf_of_special_values_and_integers():
    (y,) = run_op("Erf", np.float32([-0.0, np.inf, -np.inf, np.nan]))
    assert_same(y, np.float32([0, 1, -1, np.nan]), 0, 0)
    assert np.signbit(y[0])
    assert result("Erf", np.int32([-9, 0, 1, 9]), opset=9) == [-1, 0, 0, 1]


def test_integer_division_truncates_and_is_exact():
    a = np.int64([-7, 7, -7, 7, INT64.max, INT64.min, INT64.min])
    b = np.int64([2, -2, -2, 2, 3, 3, -1])
    assert result("Div", a, b) == [-3, -3, 3, 3, INT64.max // 3, -(2**63 // 3), INT64.min]
    assert result("Mod", a, b) == [1, -1, -1, 1, 1, 1, 0]
    assert result("Mod", a, b, fmod=1) == [-1, 1, -1, 1, 1, -2, 0]
    assert result("Div", np.uint64([2**64 - 1]), np.uint64([5])) == [(2**64 - 1) // 5]


@pytest.mark.parametrize("op_type", ["Div", "Mod"])
def test_integer_division_by_zero_is_an_error(op_type):
    with pytest.raises(RunError, match="division by zero"):
        run_op(op_type, np.int32([1, 2]), np.int32([1, 0]))
    assert result(op_type, np.int32([]), np.int32([0])) == []


@pytest.mark.parametrize("exponent_type", [np.uint8, np.int64, np.uint64, np.float32])
def test_integer_powers_are_exact(exponent_type):
    assert result("Pow", np.int64([3, -3, 0]), exponent_type([39, 39, 0])) == [3**39, -(3**39), 1]


def test_negative_and_fractional_powers_of_integers_truncate():
    assert result("Pow", np.int32([1, -1, -1, 2]), np.int8([-3, -3, -2, -1])) == [1, -1, 1, 0]
    assert result("Pow", np.int32([10, 9]), np.float16([0.5, 1.5])) == [3, 27]
    with pytest.raises(RunError, match="negative power"):
        run_op("Pow", np.int32([0]), np.int32([-1]))


def test_an_odd_exponent_stays_odd_for_a_float_base():
    assert_same(run_op("Pow", np.float16([-1]), np.int64([2**24 + 1])), [np.float16([-1])])


@pytest.mark.parametrize("shape", [(), (1,), (1, 1)])
def test_a_cube_broadcasts_like_any_power(shape):
    x, three = floats(5), np.full(shape, 3, np.float32)
    assert_same(run_op("Pow", x, three), [np.power(x, three)], 3e-7, 0)


def test_all_64_bits_are_compared():
    x = np.int64([2**62 + 1, -(2**62) - 1, 2**32])
    assert result("Clip", x, np.int64(-(2**62)), np.int64(2**62)) == [2**62, -(2**62), 2**32]
    assert result("Clip", x) == x.tolist()
    assert result("Sign", x) == [1, -1, 1]
    assert result("Max", x, x - 1) == x.tolist()
    assert result("Greater", x, x - 1) == [True] * 3


@pytest.mark.parametrize("dtype", FLOATS)
def test_nan_is_unordered_and_spreads(dtype):
    a, b = np.array([np.nan, 1], dtype), np.array([1, np.nan], dtype)
    for op_type in ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"):
        assert result(op_type, a, b) == [False, False]
    for op_type in ("Max", "Min"):
        assert np.isnan(result(op_type, a, b)).all()
    assert np.isnan(result("Clip", a, dtype(0), dtype(2))).tolist() == [True, False]


def test_infinities_and_nan_of_float8():
    x = np.array([np.inf, -np.inf, np.nan, 1], ml_dtypes.float8_e5m2)
    assert result("IsInf", x, detect_positive=0) == [False, True, False, False]
    assert result("IsNaN", x) == [False, False, True, False]


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.int64])
def test_shifts_out_of_range_leave_only_the_sign(dtype):
    x, amount = dtype([-5, 5, -5, 5] * 9), dtype([-1, -1, np.iinfo(dtype).bits, 100] * 9)
    assert result("BitShift", x, amount, direction="RIGHT", opset=28) == [-1, 0, -1, 0] * 9
    assert result("BitShift", x, amount, direction="LEFT", opset=28) == [0] * 36


def test_clip_takes_attributes_before_opset_11():
    assert_same(run_op("Clip", np.float16([-2, 0, 9]), min=-1.0, opset=9), [np.float16([-1, 0, 9])])


def test_a_missing_bound_of_clip_is_the_last_finite_number():
    model, feeds = single_op("Clip", np.float32([-np.inf, np.inf]), None, np.float32(1))
    assert_same(run_op("Clip", feeds["x0"], None, feeds["x2"]), run_onnxruntime(model, feeds), 0, 0)


def test_where_takes_strings_and_half_floats():
    condition = np.array([[True], [False]])
    assert result("Where", condition, np.array("a", object), np.array(["b"], object)) == [
        ["a"],
        ["b"],
    ]
    assert_same(run_op("Where", True, np.float16(1), np.float16(2)), [np.array(1, np.float16)])


def test_half_floats_are_summed_in_float32():
    assert result("Mean", *[np.float16([60_000])] * 3) == [60_000]


def test_the_rule_gives_the_broadcast_shape():
    graphs = check_inference(*single_op("Sum", floats(2, 1, 1), floats(3, 1), floats(0)))
    assert graphs[0].outputs[0].shape == (2, 3, 0)


@pytest.mark.parametrize(
    ("op_type", "arrays", "attributes", "words"),
    [
        ("Add", [floats(2), floats(3)], {}, "do not broadcast"),
        ("Mod", [floats(2), floats(2)], {"fmod": 2}, "'fmod' must be one of"),
        ("BitShift", [np.uint8(1), np.uint8(1)], {"direction": "UP"}, "'direction' must be"),
        ("Clip", [floats(2), floats(2)], {}, "must have one element"),
    ],
)
def test_refusals(op_type, arrays, attributes, words):
    with pytest.raises(EpkitError, match=words):
        run_op(op_type, *arrays, **attributes)
