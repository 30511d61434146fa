import ml_dtypes
import numpy as np
import onnx
import pytest

from epkit_api.errors import InvalidModel, RunError
from epkit_api.graph import ElementType, dtype_from_onnx, dtype_to_onnx
from tests.support.oracles import assert_same, run_op

DTYPES = [
    dtype
    for dtype in map(dtype_from_onnx, filter(None, onnx.TensorProto.DataType.values()))
    if dtype.kind != "c"
]
E8M0 = ElementType.FLOAT8E8M0


def cast(x, dtype, op_type="Cast", opset=28, **attributes):
    """`dtype` may be ONNX's number, for one that an older ml_dtypes lacks."""
    dtype = dtype_from_onnx(dtype) if isinstance(dtype, int) else dtype
    (y,) = run_op(op_type, x, to=dtype_to_onnx(np.dtype(dtype)), opset=opset, **attributes)
    assert isinstance(y, np.ndarray) and (y.dtype, y.shape) == (np.dtype(dtype), np.shape(x))
    return y


def numbers(x):
    return x.astype(np.float64).tolist()


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_every_pair_of_types(source):
    one = np.array("1", object) if source.hasobject else np.array(1.0).astype(source)
    for target in DTYPES:
        assert float(cast(one, target).item()) == 1, target


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_empty_tensors(dtype):
    assert cast(cast(np.zeros((0, 2)), dtype), np.int64).size == 0


def test_integers_lose_their_high_bits():
    assert cast(np.int16([200]), np.int8).tolist() == [-56]
    assert cast(np.int64([2**40 + 9, -1]), ml_dtypes.int4).tolist() == [-7, -1]
    assert cast(np.array([-1, -8], ml_dtypes.int4), ElementType.UINT2).tolist() == [3, 0]
    assert cast(np.array([-1], dtype_from_onnx(ElementType.INT2)), np.uint16).tolist() == [65535]


def test_floats_truncate_to_integers_but_not_to_bool():
    x = np.float32([0.4, -0.9, -0.0, -1.9])
    assert cast(x, np.int32).tolist() == cast(x, ml_dtypes.int4).tolist() == [0, 0, 0, -1]
    assert cast(x, bool).tolist() == [True, True, False, True]
    assert cast(np.array([np.nan], ml_dtypes.float8_e4m3fnuz), bool).tolist() == [True]


def test_wide_numbers_are_rounded_only_once():
    near_ties = np.float64([1 + 2**-8 + 2**-40, 1 + 3 * 2**-8 - 2**-40, 1 + 2**-8, 1e300])
    assert numbers(cast(near_ties, ml_dtypes.bfloat16)) == [1 + 2**-7, 1 + 2**-7, 1, np.inf]
    assert numbers(cast(np.float64([1 + 2**-4 + 2**-40]), ml_dtypes.float8_e4m3fn)) == [1.125]
    large = np.int64([2**62 + 2**54 + 1, -(2**62) - 2**54 - 1, 2**30 + 2**22 + 1, -(2**63)])
    wanted = [2**62 + 2**55, -(2**62) - 2**55, 2**30 + 2**23, -(2**63)]
    assert numbers(cast(large, ml_dtypes.bfloat16)) == wanted


@pytest.mark.parametrize(
    ("dtype", "opset", "saturate", "wanted"),
    [
        (ml_dtypes.float8_e4m3fn, 19, 1, [448, -448, 448]),
        (ml_dtypes.float8_e4m3fn, 19, 0, [np.nan, np.nan, 448]),
        (ml_dtypes.float8_e5m2, 19, 0, [np.inf, -np.inf, 448]),
        (ml_dtypes.float8_e4m3fnuz, 23, 1, [240, -240, 240]),
        (ml_dtypes.float8_e4m3fnuz, 24, 1, [240, -240, 240]),
        (ElementType.FLOAT6E2M3, 28, 0, [7.5, -7.5, 7.5]),
        (ElementType.FLOAT6E3M2, 28, 1, [28, -28, 28]),
        (np.float16, 19, 1, [np.inf, -np.inf, 460]),
    ],
)
def test_saturation(dtype, opset, saturate, wanted):
    y = cast(np.float32([np.inf, -1e9, 460]), dtype, opset=opset, saturate=saturate)
    np.testing.assert_array_equal(numbers(y), wanted)


@pytest.mark.parametrize(
    ("round_mode", "wanted"),
    [("up", [1, 2, 2, 2, 2]), ("down", [1, 1, 1, 1, 1]), ("nearest", [1, 1, 1, 2, 2])],
)
def test_rounding_to_a_power_of_two(round_mode, wanted):
    x = np.float64([1, 1 + 2**-50, 1.49, 1.5, 1.99])
    assert numbers(cast(x, E8M0, round_mode=round_mode)) == wanted


def test_the_ends_of_e8m0():
    x = np.float64([0, 2.0**-128, 2.0**-127, 2.0**127, 2.0**128, np.inf, np.nan])
    assert cast(x, E8M0).view(np.uint8).tolist() == [0, 0, 0, 254, 254, 254, 255]
    assert cast(x, E8M0, saturate=0).view(np.uint8).tolist() == [255, 255, 0, 254, 255, 255, 255]


def test_numbers_to_strings():
    x = np.float32([1, 0.1, -314.15927, 1e-7, np.nan, np.inf, -np.inf])
    assert cast(x, object).tolist() == "1 0.1 -314.15927 0.0000001 NaN INF -INF".split()
    assert cast(np.uint64([2**64 - 1]), object).tolist() == [str(2**64 - 1)]
    assert cast(np.array([True, False]), object).tolist() == ["1", "0"]


def test_strings_to_numbers():
    x = np.array(["3.5", "1E8", "+INF", "-inf", "nAn"], object)
    assert_same(cast(x, np.float32), np.float32([3.5, 1e8, np.inf, -np.inf, np.nan]), 0, 0)
    x = np.array([str(-(2**62) - 1), "100.5", "-2.7", "1e3"], object)
    assert cast(x, np.int64).tolist() == [-(2**62) - 1, 100, -2, 1000]
    assert cast(np.array(["0", "0.5"], object), bool).tolist() == [False, True]


@pytest.mark.parametrize(("text", "dtype"), [("ten", np.float32), ("ten", int), ("INF", int)])
def test_a_string_that_is_no_number_is_named(text, dtype):
    with pytest.raises(RunError, match=text):
        cast(np.array([text], object), dtype)


def test_bit_casts_of_narrow_and_strided_tensors():
    nibbles = np.array([-1, 2], ml_dtypes.int4)
    assert numbers(cast(nibbles, ElementType.FLOAT4E2M1, "BitCast")) == [-6, 1]
    assert cast(nibbles, ml_dtypes.uint4, "BitCast").tolist() == [15, 2]
    assert cast(np.float32([[1, 0], [-0.0, 0]]).T[0], np.uint32, "BitCast").tolist() == [
        0x3F800000,
        0x80000000,
    ]


def test_refusals():
    with pytest.raises(InvalidModel, match="same number of bits"):
        cast(np.int8([1]), ml_dtypes.int4, "BitCast")
    with pytest.raises(InvalidModel, match="'to' is complex64"):
        cast(np.int8([1]), np.complex64)
    with pytest.raises(InvalidModel, match="'round_mode' must be"):
        cast(np.int8([1]), E8M0, round_mode="even")
    with pytest.raises(InvalidModel, match=r"Cast.*99 is not an ONNX element type"):
        run_op("Cast", np.int8([1]), to=99)
