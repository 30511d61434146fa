import ml_dtypes
import numpy as np
import onnx
import pytest

from epkit_api.errors import InvalidModel, RunError
from tests.support.models import floats, make_model, node, single_op
from tests.support.oracles import assert_same, run_onnxruntime, run_op, run_plain
from tests.support.symbolic import Planned, int64s, parsed

RANGES = """(float[n] x, float[p] past) => (from_zero, after_past, every_second, backward, by_p)
    <int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64 back = {-1}> {
    n = Size(x)  p = Size(past)  total = Add(n, p)  stride = Add(p, one)
    from_zero = Range(zero, n, one)
    after_past = Range(p, total, one)
    every_second = Range(one, n, two)
    backward = Range(n, p, back)
    by_p = Range(zero, n, stride) }"""


def test_ranges_over_sizes_have_plain_lengths():
    assert Planned(parsed(RANGES)).shapes[:4] == ["n", "n", "floordiv(n, 2)", "- p + n"]


@pytest.mark.parametrize("assuming", [True, False])
def test_symbolic_ranges_are_exact(assuming):
    planned = Planned(parsed(RANGES), assuming=assuming)
    for n in range(6):
        for p in range(4):
            assert planned.holds_for(floats(n), floats(p)) == (n >= max(p, 1) or not assuming)


@pytest.mark.parametrize("numbers", [(0, 1, 0.01), (0, 0.3, 0.1), (2, -1, -0.7), (1, 0, 0.5)])
def test_float_ranges_agree_with_onnxruntime(numbers):
    arrays = list(np.float32(numbers))
    wanted = run_onnxruntime(*single_op("Range", *arrays))
    assert_same(run_op("Range", *arrays), wanted)
    constants = dict(zip("abc", arrays, strict=True))
    model = make_model([node("Range", "a b c", "y")], {}, "y", constants)
    assert Planned(model).shapes == [str(wanted[0].size)]


def test_integer_ranges_are_exact_at_the_ends_of_their_type():
    for dtype in (np.int16, np.int32, np.int64):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        for numbers in [(low, high, high), (high - 2, high, 1), (high, low, low)]:
            got = run_op("Range", *np.array(numbers, dtype))
            assert_same(got, [np.array(list(range(*numbers)), dtype)])


def test_a_long_half_precision_range_does_not_stall():
    (y,) = run_op("Range", *np.array([0, 1024, 1], ml_dtypes.bfloat16), opset=27)
    assert_same(y, np.arange(1024).astype(ml_dtypes.bfloat16))


@pytest.mark.parametrize(
    ("numbers", "words"),
    [((0, 1, 0), "not be 0"), ((0, np.inf, 1), "no finite"), ((np.nan, 1, 1), "no finite")],
)
def test_endless_ranges_are_refused(numbers, words):
    with pytest.raises(RunError, match=words):
        run_op("Range", *np.float32(numbers))


def test_constant_of_a_symbolic_shape():
    text = """(float[b, s] x, int64[3] data) => (y, z) {
        shape = Shape(x)
        y = ConstantOfShape<value = bool[1] {1}>(shape)
        z = ConstantOfShape(data) }"""
    planned = Planned(parsed(text))
    assert planned.shapes == ["b, s", "?, ?, ?"]
    assert [value.dtype for value in planned.graph.outputs] == [np.bool_, np.float32]


def test_constant_of_shape_edges():
    value = onnx.numpy_helper.from_array(int64s(2**62 + 1))
    assert_same(run_op("ConstantOfShape", int64s(), value=value), [np.array(2**62 + 1)])
    with pytest.raises(RunError, match="must not be negative"):
        run_op("ConstantOfShape", int64s(2, -1))
    with pytest.raises(InvalidModel, match="one element"):
        run_op("ConstantOfShape", int64s(2), value=onnx.numpy_helper.from_array(floats(2)))
    with pytest.raises(RunError, match="not enough memory"):
        run_plain(*single_op("ConstantOfShape", int64s(2**30, 2**30)))


def test_eye_like():
    got = run_op("EyeLike", floats(3, 2), k=-1, dtype=onnx.TensorProto.BOOL)
    assert_same(got, [np.array([[0, 0], [1, 0], [0, 1]], bool)])
    assert not run_op("EyeLike", floats(3, 2), k=-(2**40))[0].any()
