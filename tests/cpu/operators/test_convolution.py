import itertools

import ml_dtypes
import numpy as np
import pytest

from epkit_api.dims import evaluate, symbol, symbols_of
from epkit_api.ops.semantics.windows import Window, sliding_windows, transposed_windows
from epkit_cpu.reference.common import taps
from tests.support.layers import (
    assert_like_onnx,
    assert_like_onnxruntime,
    assert_refused,
    f32,
    symbolic_shapes,
)
from tests.support.models import floats
from tests.support.oracles import assert_same, run_op

AUTO_PADS = ["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(taps, "WORKING_ELEMENTS", 300)


def random_layer(seed):
    """Sizes, kernel and attributes, with 1 to 3 spatial axes."""
    rng = np.random.default_rng(seed)
    rank, auto_pad = 1 + seed % 3, AUTO_PADS[seed % 4]

    def draw(low, high, count=rank):
        return rng.integers(low, high + 1, count).tolist()

    attributes = {"group": draw(1, 3)[0], "strides": draw(1, 3), "auto_pad": auto_pad}
    if auto_pad == "NOTSET":
        attributes["pads"] = draw(0, 2, 2 * rank)
    if not auto_pad.startswith("SAME"):
        attributes["dilations"] = draw(1, 2)
    return draw(5, 8), draw(1, 3), attributes


@pytest.mark.parametrize("seed", range(24))
def test_conv(seed):
    sizes, kernel, attributes = random_layer(seed)
    groups, depth = attributes["group"], 1 + seed % 5
    x, w = floats(2, groups * depth, *sizes), floats(groups * 2, depth, *kernel)
    assert_like_onnxruntime("Conv", x, w, floats(groups * 2), **attributes)


@pytest.mark.parametrize("seed", range(24))
def test_conv_transpose(seed):
    sizes, _, attributes = random_layer(seed)
    groups, kernel = attributes["group"], [3 + seed % 2] * len(sizes)
    attributes["output_padding"] = [seed % stride for stride in attributes["strides"]]
    x, w = floats(2, groups * 3, *sizes), floats(groups * 3, 2, *kernel)
    assert_like_onnxruntime("ConvTranspose", x, w, floats(groups * 2), **attributes)


@pytest.mark.parametrize("length", [7, 8, 9, 10, 11])
@pytest.mark.parametrize("auto_pad", ["NOTSET", "SAME_UPPER"])
def test_conv_transpose_to_a_given_length(length, auto_pad):
    options = {"strides": [3], "output_shape": [length], "auto_pad": auto_pad}
    assert_like_onnxruntime("ConvTranspose", floats(1, 2, 3), floats(2, 2, 3), **options)


def test_conv_transpose_keeps_the_size_with_a_kernel_shorter_than_the_stride():
    got = run_op("ConvTranspose", f32([[1, 2]]), f32([[1]]), strides=[3], auto_pad="SAME_UPPER")
    assert_same(got, [f32([[1, 0, 0, 2, 0, 0]])])


def test_same_padding_covers_a_dilated_kernel():
    got = run_op("Conv", f32([[1, 2, 3]]), f32([[1, 10]]), dilations=[3], auto_pad="SAME_LOWER")
    assert_same(got, [f32([[20, 30, 1]])])


@pytest.mark.parametrize("dtype", [np.float64, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("op_type", ["Conv", "ConvTranspose"])
def test_four_spatial_axes_and_long_sums_in_other_types(op_type, dtype):
    x = np.ones((4096, 1, 1, 1, 1), dtype)
    w = x[None] if op_type == "Conv" else x[:, None]
    assert_same(run_op(op_type, x[None], w, opset=22), [np.full([1] * 6, 4096, dtype)])


@pytest.mark.parametrize(
    ("op_type", "x", "w", "shape"),
    [
        ("Conv", (0, 2, 5), (1, 2, 3), (0, 1, 5)),
        ("Conv", (1, 0, 5), (1, 0, 3), (1, 1, 5)),
        ("Conv", (1, 2, 0), (1, 2, 2), (1, 1, 1)),
        ("Conv", (1, 2, 0), (1, 2, 3), (1, 1, 0)),
        ("ConvTranspose", (0, 2, 5), (2, 1, 3), (0, 1, 5)),
        ("ConvTranspose", (1, 0, 5), (0, 1, 3), (1, 1, 5)),
        ("ConvTranspose", (1, 2, 0), (2, 1, 4), (1, 1, 1)),
    ],
)
def test_empty_inputs_leave_the_bias(op_type, x, w, shape):
    got = run_op(op_type, floats(*x), floats(*w), f32(7), pads=[1, 1])
    assert_same(got, [np.full(shape, 7, np.float32)])


@pytest.mark.parametrize("depth", [257, 259, 4001])
def test_integer_sums_are_exact(depth):
    x, w = np.full((1, depth, 1), 255, np.uint8), np.full((2, depth, 1), -128, np.int8)
    got = run_op("ConvInteger", x, w, None, np.array([127, 1], np.int8))
    assert_same(got, [np.array([[[-255 * 255 * depth], [-255 * 129 * depth]]], np.int32)])


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_qlinear_conv_with_a_scale_for_each_filter(dtype):
    rng = np.random.default_rng(0)
    x, w = (rng.integers(0, 60, shape).astype(dtype) for shape in [(2, 4, 6, 5), (6, 2, 3, 3)])
    weights = w, rng.uniform(0.01, 0.2, 6).astype(np.float32), np.full(6, 30, dtype)
    bias = rng.integers(-900, 900, 6, np.int32)
    inputs = x, np.float32(0.3), dtype(25), *weights, np.float32(0.7), dtype(11), bias
    assert_like_onnxruntime("QLinearConv", *inputs, group=2, pads=[1, 0, 2, 1])


def test_qlinear_conv_rounds_ties_to_even_before_adding_the_zero_point():
    x, w, one, zero = np.uint8([[[1, 3, 5]]]), np.uint8([[[1]]]), np.float32(1), np.uint8(0)
    got = run_op("QLinearConv", x, one, zero, w, one, zero, np.float32(2), np.uint8(1))
    assert_same(got, [np.uint8([[[1, 3, 3]]])])


def test_deform_conv_with_groups_and_a_mask():
    x, w, offsets = floats(2, 6, 5, 6), floats(6, 2, 2, 3), floats(2, 24, 3, 3) * 2
    options = {"group": 3, "offset_group": 2, "strides": [2, 1], "dilations": [1, 2]}
    inputs = x, w, offsets, floats(6), floats(2, 12, 3, 3)
    assert_like_onnxruntime("DeformConv", *inputs, pads=[1, 0, 0, 1], opset=22, **options)


def test_deform_conv_in_three_dimensions_shifts_by_whole_offsets():
    x, w = floats(1, 2, 4, 4, 4), floats(3, 2, 2, 2, 2)
    offsets = np.zeros((1, 8, 3, 3, 3, 3), np.float32)
    offsets[:, :, 0] = 1
    wanted = run_op("Conv", x[:, :, 1:], w, pads=[0, 0, 0, 1, 0, 0])
    assert_same(run_op("DeformConv", x, w, offsets.reshape(1, 24, 3, 3, 3)), wanted)


def test_col2im():
    options = {"pads": [1, 0, 1, 2], "strides": [2, 1], "dilations": [1, 2]}
    assert_like_onnxruntime("Col2Im", floats(2, 12, 12), [5, 6], [2, 3], **options)
    got = run_op("Col2Im", np.array([[[2**60, 2**60], [1, 1]]]), [3], [2])
    assert_same(got, [np.array([[[2**60, 2**60 + 1, 1]]])])


@pytest.mark.parametrize("cut", [0, 2, 9])
def test_causal_conv_carries_its_state_across_chunks(cut):
    x, w, bias = floats(2, 3, 9), floats(3, 1, 3), floats(3)
    options = {"opset": 29, "outputs": 2, "dilation": 2, "activation": "silu"}
    assert_like_onnx("CausalConvWithState", x, w, bias, **options)
    first, state = run_op("CausalConvWithState", x[..., :cut], w, bias, **options)
    second, state = run_op("CausalConvWithState", x[..., cut:], w, bias, state, **options)
    whole = run_op("CausalConvWithState", x, w, bias, **options)
    assert_same([np.concatenate([first, second], 2), state], whole)


def test_sizes_stay_plain_expressions():
    x, w = floats(1, 2, 8, 8), floats(2, 2, 3, 3)
    (n, _, h, width), shape = symbolic_shapes("Conv", x, w, pads=[1] * 4, strides=[1, 2])
    assert shape == (n, 2, h, (width + 1) // 2)
    options = {"strides": [1, 2], "auto_pad": "SAME_UPPER"}
    (n, _, h, width), shape = symbolic_shapes("ConvTranspose", x, w, **options)
    assert shape == (n, 2, h, 2 * width)
    assert sliding_windows({"auto_pad": "SAME_LOWER"}, [h], [4]) == [Window(h, 4, 1, 1, 2, 1, h)]


@pytest.mark.parametrize("windows_of", [sliding_windows, transposed_windows])
def test_symbolic_windows_agree_with_numeric_ones(windows_of):
    size = symbol()
    (name,) = symbols_of([size])
    for auto_pad, ceil, kernel, stride in itertools.product(
        AUTO_PADS, (0, 1), (1, 2, 3), (1, 2, 4)
    ):
        attributes = {"auto_pad": auto_pad, "ceil_mode": ceil, "strides": [stride], "pads": [1, 2]}
        (window,) = windows_of(attributes, [size], [kernel])
        for number in range(6):
            bound = Window(*[evaluate(field, {name: number}) for field in window])
            assert [bound] == windows_of(attributes, [number], [kernel])


@pytest.mark.parametrize(
    ("message", "op_type", "shapes", "attributes"),
    [
        ("3 channels", "Conv", [(1, 3, 5), (2, 5, 1)], {}),
        ("3 channels", "ConvTranspose", [(1, 3, 5), (2, 3, 1)], {}),
        ("3 output channels do not divide", "Conv", [(1, 4, 5), (3, 2, 1)], {"group": 2}),
        ("group must be positive", "Conv", [(1, 1, 5), (1, 1, 1)], {"group": 0}),
        ("output channels", "Conv", [(1, 1, 5), (2, 1, 1), (3,)], {}),
        ("rank 3", "Conv", [(1, 1, 5), (1, 1, 1, 1)], {}),
        ("does not fit", "Conv", [(1, 1, 2), (1, 1, 5)], {}),
        ("kernel_shape", "Conv", [(1, 1, 5), (1, 1, 2)], {"kernel_shape": [3]}),
        ("strides", "Conv", [(1, 1, 5), (1, 1, 2)], {"strides": [0]}),
        ("pads", "Conv", [(1, 1, 5), (1, 1, 2)], {"pads": [1]}),
        ("auto_pad", "Conv", [(1, 1, 5), (1, 1, 2)], {"auto_pad": "SAME"}),
        ("output_padding", "ConvTranspose", [(1, 1, 5), (1, 1, 2)], {"output_padding": [1]}),
        ("offset for each tap", "DeformConv", [(1, 1, 5), (1, 1, 2), (1, 2, 5)], {}),
    ],
)
def test_refusals(message, op_type, shapes, attributes):
    assert_refused(message, op_type, *[floats(*shape) for shape in shapes], **attributes)


def test_col2im_refuses_a_wrong_number_of_blocks():
    assert_refused("blocks", "Col2Im", floats(1, 4, 5), [3, 3], [2, 2])
