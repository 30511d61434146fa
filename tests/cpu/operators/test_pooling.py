import itertools

import numpy as np
import pytest

from epkit_api.dims import Facts, depth, evaluate, symbol, symbols_of
from epkit_api.ops.semantics.windows import Window, pooling_windows
from tests.support.layers import assert_like_onnxruntime, assert_refused, f32, symbolic_shapes
from tests.support.models import floats
from tests.support.oracles import assert_same, run_op


def random_pooling(seed):
    """An input with many ties, and attributes for 1 to 3 spatial axes."""
    rng = np.random.default_rng(seed)
    rank = 1 + seed % 3
    kernel = rng.integers(2, 4, rank).tolist()
    attributes = {
        "kernel_shape": kernel,
        "strides": rng.integers(1, 4, rank).tolist(),
        "dilations": rng.integers(1, 3, rank).tolist(),
        "pads": rng.integers(0, kernel * 2).tolist(),
        "ceil_mode": seed % 2,
    }
    return rng.integers(-4, 3, (2, 3, *rng.integers(5, 9, rank))).astype(np.float32), attributes


@pytest.mark.parametrize("seed", range(18))
def test_windows_of_every_geometry(seed):
    x, attributes = random_pooling(seed)
    flag = seed // 2 % 2
    assert_like_onnxruntime("MaxPool", x, **attributes)
    assert_like_onnxruntime("MaxPool", x.astype(np.int8), **attributes)
    assert_like_onnxruntime("MaxPool", x, outputs=2, storage_order=flag, **attributes)
    assert_like_onnxruntime("AveragePool", x, count_include_pad=flag, **attributes)
    assert_like_onnxruntime("LpPool", x, p=1 + seed % 4, **attributes)


@pytest.mark.parametrize("op_type", ["MaxPool", "AveragePool", "LpPool"])
@pytest.mark.parametrize("auto_pad", ["VALID", "SAME_UPPER", "SAME_LOWER"])
def test_opset_7_and_windows_that_are_long_and_few(op_type, auto_pad):
    options = {"kernel_shape": [2, 70], "strides": [2, 33], "auto_pad": auto_pad}
    assert_like_onnxruntime(op_type, floats(1, 2, 5, 110), opset=7, **options)


@pytest.mark.parametrize("count_include_pad", [0, 1])
def test_what_ceil_mode_overhangs_is_not_averaged(count_include_pad):
    options = {"kernel_shape": [2], "strides": [2], "count_include_pad": count_include_pad}
    got = run_op("AveragePool", f32([[1, 3, 5]]), ceil_mode=1, **options)
    assert_same(got, [f32([[2, 5]])])


@pytest.mark.parametrize("auto_pad", ["VALID", "SAME_UPPER"])
def test_ceil_mode_beside_auto_pad(auto_pad):
    options = {"kernel_shape": [2], "strides": [2], "auto_pad": auto_pad}
    assert_same(run_op("MaxPool", f32([[1, 3, 5]]), ceil_mode=1, **options), [f32([[3, 5]])])


@pytest.mark.parametrize(
    ("size", "kernel", "stride", "pads"),
    [(1, 2, 2, [0, 0]), (2, 3, 2, [0, 0]), (1, 3, 2, [0, 0]), (2, 4, 3, [1, 0]), (1, 4, 3, [0, 1])],
)
def test_a_window_longer_than_its_input(size, kernel, stride, pads):
    x = floats(2, 3, size)
    options = {"kernel_shape": [kernel], "strides": [stride], "pads": pads, "opset": 18}
    assert_like_onnxruntime("MaxPool", x, outputs=2, **options)
    assert_like_onnxruntime("MaxPool", (x * 9).astype(np.int8), **options)
    assert_like_onnxruntime("LpPool", x, **options)
    for flag in (0, 1):
        assert_like_onnxruntime("AveragePool", x, count_include_pad=flag, **options)


def test_general_sizes_agree_with_numeric_ones():
    size = symbol()
    (name,) = symbols_of([size])
    for kernel, stride, before in itertools.product((1, 2, 3, 5), (1, 2, 4), (0, 1)):
        attributes = {"kernel_shape": [kernel], "strides": [stride], "pads": [before, 0]}
        attributes["count_include_pad"] = 1
        (window,) = pooling_windows(attributes, [size], Facts())
        for number in range(7):
            bound = Window(*[evaluate(field, {name: number}) for field in window])
            assert [bound] == pooling_windows(attributes, [number], Facts())


def test_an_empty_axis_gets_no_window():
    assert_same(run_op("MaxPool", floats(1, 1, 0), kernel_shape=[2], strides=[3]), [f32([[]])])


def test_nan_wins_and_padding_never_does():
    x = f32([[-np.inf, 1, np.nan, 2, -3]])
    wanted = [f32([[-np.inf, 1, np.nan, np.nan, 2, -3]]), np.array([[[0, 1, 2, 2, 3, 4]]])]
    assert_same(run_op("MaxPool", x, kernel_shape=[2], pads=[1, 1], outputs=2), wanted)
    assert_same(run_op("MaxPool", x, kernel_shape=[2], pads=[1, 1]), wanted[:1])
    assert_same(run_op("GlobalMaxPool", x), [f32([[np.nan]])])


def test_a_window_of_padding_alone():
    options = {"kernel_shape": [1], "pads": [1, 0]}
    got = run_op("MaxPool", f32([[4]]), outputs=2, **options)
    assert_same(got, [f32([[-np.inf, 4]]), np.array([[[-1, 0]]])])
    assert_same(run_op("AveragePool", f32([[4]]), **options), [f32([[0, 4]])])


@pytest.mark.parametrize("op_type", ["MaxPool", "AveragePool", "LpPool"])
def test_global_and_empty_pooling(op_type):
    assert_like_onnxruntime(f"Global{op_type}", floats(2, 3, 4, 5, 2))
    assert_same(run_op(f"Global{op_type}", floats(0, 3, 4)), [floats(0, 3, 1)])
    assert_same(run_op(op_type, floats(0, 3, 4), kernel_shape=[2]), [floats(0, 3, 3)])


def test_sums_do_not_overflow_on_the_way():
    halves = np.full((1, 1, 4), 60000, np.float16)
    assert_same(run_op("AveragePool", halves, kernel_shape=[4]), [halves[..., :1]])
    assert_same(run_op("GlobalLpPool", f32([[3e30, -4e30]])), [f32([[5e30]])])


def test_unpooling_restores_the_maxima_of_an_odd_size():
    x, options = np.abs(floats(2, 2, 5, 7)), {"kernel_shape": [2, 2], "strides": [2, 2]}
    pooled, indices = run_op("MaxPool", x, outputs=2, **options)
    got = run_op("MaxUnpool", pooled, indices, x.shape, **options)
    assert_same(got, [np.where(np.isin(x, pooled), x, 0)])


def test_sizes_stay_plain_expressions():
    options = {"kernel_shape": [2, 3], "strides": [2, 2], "ceil_mode": 1}
    (n, c, h, w), shape = symbolic_shapes("MaxPool", floats(1, 2, 7, 7), **options)
    assert shape == (n, c, (h + 1) // 2, w // 2)
    _, shape = symbolic_shapes("MaxPool", floats(1, 2, 7), kernel_shape=[2], strides=[2])
    assert depth(shape[2]) == 1


def test_refusals():
    x = floats(1, 1, 2)
    assert_refused("kernel's shape", "MaxPool", x, kernel_shape=[1, 1])
    assert_refused("does not fit", "AveragePool", x, kernel_shape=[5])
    assert_refused("p must be positive", "GlobalLpPool", x, p=0)
    assert_refused("index for each value", "MaxUnpool", x, [[[0]]], kernel_shape=[2])
    for index in (-1, 3):
        assert_refused(f"index {index} is out", "MaxUnpool", x, [[[0, index]]], kernel_shape=[2])
