import ml_dtypes
import numpy as np
import pytest

from tests.support.layers import assert_like_onnxruntime, assert_refused, f32
from tests.support.models import floats
from tests.support.oracles import assert_same, run_op


def batch_parameters(*shape):
    return [np.abs(floats(*shape, seed=seed)) for seed in range(1, 5)]


@pytest.mark.parametrize("opset", [7, 9, 14, 15])
@pytest.mark.parametrize("shape", [(4, 3), (2, 3, 4, 5)])
def test_batch_normalization(opset, shape):
    assert_like_onnxruntime("BatchNormalization", floats(*shape), *batch_parameters(3), opset=opset)


def test_batch_normalization_of_each_activation():
    inputs = floats(2, 3, 4), *batch_parameters(3, 4)
    assert_like_onnxruntime("BatchNormalization", *inputs, opset=7, spatial=0)


def test_batch_normalization_of_a_vector_in_mixed_types():
    parameters = np.float64([3]), np.float64([1]), f32(1), f32(4)
    got = run_op("BatchNormalization", np.float16([1, 5]), *parameters, epsilon=0.0)
    assert_same(got, [np.float16([1, 7])])


def test_training_follows_the_outputs_before_opset_14():
    inputs = f32([1], [5]), f32(2), f32(1), f32(1), f32(2)
    wanted = [f32([-1], [3]), f32(2), f32(3), f32(3), f32(4)]
    assert_same(run_op("BatchNormalization", *inputs, opset=9, outputs=5, momentum=0.5), wanted)
    got = run_op("BatchNormalization", *inputs, outputs=3, momentum=0.5, training_mode=1)
    assert_same(got, wanted[:3])


def test_running_statistics_keep_their_own_type():
    halves = np.float16([[1], [5]]), np.float16([2]), np.float16([1])
    got = run_op("BatchNormalization", *halves, f32(3), f32(4), outputs=3, training_mode=1)
    assert_same(got, [np.float16([[-1], [3]]), f32(3), f32(4)])


def test_group_normalization_in_both_forms():
    x, scale, bias = floats(2, 6, 3, 2), floats(2), floats(2, seed=1)
    per_channel = x, scale.repeat(3), bias.repeat(3)
    assert_like_onnxruntime("GroupNormalization", *per_channel, num_groups=2)
    wanted = run_op("GroupNormalization", *per_channel, num_groups=2)
    assert_same(run_op("GroupNormalization", x, scale, bias, num_groups=2, opset=18), wanted)


@pytest.mark.parametrize("opset", [11, 17])
def test_layer_normalization_with_and_without_a_schema(opset):
    x = floats(2, 3, 4)
    assert_like_onnxruntime("LayerNormalization", x, floats(4), opset=opset)
    inputs = x, floats(3, 4), floats(3, 4, seed=1)
    assert_like_onnxruntime("LayerNormalization", *inputs, axis=1, outputs=3, opset=opset)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64])
def test_layer_statistics_have_the_stash_type(dtype):
    got = run_op("LayerNormalization", np.array([512, 1536], dtype), np.ones(2, dtype), outputs=3)
    assert_same(got, [np.array([-1, 1], dtype), f32(1024), f32(1 / 512)])


def test_rms_normalization_of_a_vector_has_the_type_of_its_scale():
    got = run_op("RMSNormalization", np.float16([1000, -7000]), f32(1, 2), opset=23)
    assert_same(got, [f32(0.2, -2.8)])


@pytest.mark.parametrize(
    ("op_type", "parameters", "options"),
    [
        ("LayerNormalization", [f32(1)], {}),
        ("InstanceNormalization", [f32(1), f32(0)], {}),
        ("GroupNormalization", [f32(1), f32(0)], {"num_groups": 1}),
        ("MeanVarianceNormalization", [], {"axes": [0, -1]}),
    ],
)
def test_large_means_and_empty_inputs(op_type, parameters, options):
    assert_same(run_op(op_type, f32([[99999, 100001]]), *parameters, **options), [f32([[-1, 1]])])
    for empty in (floats(0, 1, 2), floats(2, 1, 0)):
        assert_same(run_op(op_type, empty, *parameters, **options), [empty])


def test_lp_normalization_of_zero_huge_and_tiny_rows():
    x = f32([0, 0], [3e30, -4e30], [3e-30, 4e-30])
    assert_same(run_op("LpNormalization", x), [f32([0, 0], [0.6, -0.8], [0.6, 0.8])])
    assert_same(run_op("LpNormalization", f32(1, -3), p=1), [f32(0.25, -0.75)])


def test_an_even_lrn_window_reaches_further_up():
    got = run_op("LRN", f32([1, 2, 3]), size=2, alpha=2.0, beta=1.0, bias=0.0)
    assert_same(got, [f32([1 / 5, 2 / 13, 3 / 9])])


def test_refusals():
    x, three, four = floats(2, 4, 3), floats(3), floats(4)
    assert_refused("channels", "BatchNormalization", x, *batch_parameters(3))
    assert_refused("training_mode", "BatchNormalization", x, *batch_parameters(4), outputs=3)
    assert_refused("channels", "InstanceNormalization", x, four, three)
    assert_refused("3 groups", "GroupNormalization", x, four, four, num_groups=3)
    assert_refused("each group", "GroupNormalization", x, four, four, num_groups=2, opset=18)
    assert_refused("the scale", "LayerNormalization", x, four)
    assert_refused("axis 3", "LayerNormalization", x, three, axis=3)
    assert_refused("stash_type", "LayerNormalization", x, three, stash_type=7)
    assert_refused("2 or 3 inputs", "LayerNormalization", x, opset=11)
    assert_refused("expected a float", "LayerNormalization", [1, 2, 3], three, opset=11)
    assert_refused("'p' must be", "LpNormalization", x, p=3)
    assert_refused("axis 3", "MeanVarianceNormalization", x)


@pytest.mark.parametrize(
    ("op_type", "opset"),
    [("LayerNormalization", 17), ("SimplifiedLayerNormalization", 12), ("RMSNormalization", 23)],
)
def test_an_undefined_stash_type_is_the_default(op_type, opset):
    assert_like_onnxruntime(op_type, floats(2, 3), floats(3), stash_type=0, opset=opset)
