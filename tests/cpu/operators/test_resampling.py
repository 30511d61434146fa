from fractions import Fraction

import numpy as np
import pytest

from epkit_api.ops.semantics.resizing import ResizedAxis, scaled_size, sources_of
from tests.support.layers import (
    assert_like_onnx,
    assert_like_onnxruntime,
    assert_refused,
    f32,
    symbolic_shapes,
)
from tests.support.models import floats
from tests.support.oracles import assert_same, run_op

IMAGE = floats(1, 2, 7, 6)
TRANSFORMATIONS = "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric"
FILTERS = [
    {"nearest_mode": "round_prefer_floor"},
    {"nearest_mode": "round_prefer_ceil"},
    {"nearest_mode": "floor"},
    {"nearest_mode": "ceil"},
    {"mode": "linear"},
    {"mode": "linear", "antialias": 1},
    {"mode": "cubic"},
    {"mode": "cubic", "exclude_outside": 1, "cubic_coeff_a": -0.5},
    {"mode": "cubic", "antialias": 1, "exclude_outside": 1},
]


@pytest.mark.parametrize("options", FILTERS, ids=str)
@pytest.mark.parametrize("transformation", TRANSFORMATIONS.split())
def test_resize(transformation, options):
    options = {"coordinate_transformation_mode": transformation, **options}
    assert_like_onnxruntime("Resize", IMAGE, None, f32(1, 1, 0.5, 2), **options)
    assert_like_onnxruntime("Resize", IMAGE, None, None, [1, 2, 14, 3], **options)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_any_axes_are_resized(mode):
    assert_like_onnx("Resize", floats(3, 4, 2), None, f32(1.75, 0.625, 2.5), mode=mode)
    assert_like_onnx("Resize", floats(4), None, f32(1.125), mode=mode)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_old_forms(mode):
    up, down = [1.0, 1.0, 2.0, 1.7], f32(1, 1, 0.6, 2)
    assert_like_onnxruntime("Upsample", IMAGE, scales=up, mode=mode, opset=7)
    assert_like_onnxruntime("Upsample", IMAGE, f32(*up), mode=mode, opset=9)
    assert_like_onnxruntime("Resize", IMAGE, down, mode=mode, opset=10)
    assert_like_onnxruntime("Resize", IMAGE, f32(), down, mode=mode, opset=11)
    assert_like_onnxruntime("Resize", IMAGE, f32(), f32(), [1, 2, 3, 9], mode=mode, opset=11)


def test_tf_half_pixel_for_nn():
    options = {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": "floor"}
    assert_like_onnxruntime("Resize", IMAGE, f32(), f32(1, 1, 0.75, 2), opset=11, **options)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_cropping_with_a_flip_and_extrapolation(mode):
    options = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    region = f32(1, -0.3, 0, 0.8)
    assert_like_onnx("Resize", IMAGE, region, None, [7, 4], axes=[2, 3], mode=mode, **options)


@pytest.mark.parametrize("policy", ["not_larger", "not_smaller"])
def test_aspect_ratio(policy):
    options = {"keep_aspect_ratio_policy": policy, "axes": [3, 2], "mode": "linear"}
    assert_like_onnx("Resize", IMAGE, None, None, [9, 4], **options)
    source, shape = symbolic_shapes("Resize", IMAGE, None, None, [9, 4], **options)
    assert shape[2].symbols == source[2].symbols | source[3].symbols


def test_constant_scales_keep_sizes_exact():
    (a, b, c, d), shape = symbolic_shapes(
        "Resize", floats(2, 3, 4, 10), None, f32(2, 1 / 3, 0.5, 0.7)
    )
    assert shape == (2 * a, b // 3, c // 2, 7 * d // 10)


def test_scaled_sizes_are_the_float32_product():
    scales = {np.float32(new / old) for old in range(1, 48) for new in range(1, 12)}
    for scale in [*scales, np.float32(np.pi)]:
        for size in (0, 1, 10, 41, 47, 82, 330, 1081):
            assert scaled_size(size, float(scale)) == int(np.float32(size) * scale)


def test_nearest_positions_are_exact_where_a_float_scale_is_not():
    attributes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    sources = sources_of({"mode": "nearest", **attributes}, ResizedAxis(26, 64, Fraction(64, 26)))
    assert sources.indices[:, 0].tolist() == [i * 26 // 64 for i in range(64)]
    got = run_op("Resize", np.arange(9), None, f32(1 / 3), **attributes)
    assert_same(got, [np.array([0, 3, 6])])


@pytest.mark.parametrize("x", [np.array([2**62 + 1, 3]), np.array(["a", "b"], object)])
def test_nearest_copies_any_type(x):
    assert_same(run_op("Resize", x, None, f32(2)), [x.repeat(2)])
    got = run_op("GridSample", x[None, None], f32([[0.9], [-0.9]]), mode="nearest")
    assert_same(got, [x[None, None, ::-1]])


def test_integers_round_and_saturate():
    got = run_op("Resize", np.uint8([0, 3, 10]), None, f32(2), mode="linear")
    assert_same(got, [np.uint8([0, 1, 2, 5, 8, 10])])
    for dtype in (np.uint8, np.int64):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        (y,) = run_op("Resize", np.array([low, high], dtype), None, f32(2), mode="cubic")
        assert (y[0], y[-1]) == (low, high)


def test_nan_stays_out_of_outputs_that_do_not_weigh_it():
    got = run_op("Upsample", f32(1, np.nan), f32(2), mode="linear", opset=9)
    assert_same(got, [f32(1, np.nan, np.nan, np.nan)])


def test_empty_resizes():
    assert_same(run_op("Resize", floats(0, 2), None, None, [0, 5]), [floats(0, 5)])
    assert_same(run_op("Resize", floats(1, 2), None, f32(0.5, 2), mode="cubic"), [floats(0, 4)])


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_grid_sample(mode, padding_mode, align_corners):
    options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    assert_like_onnxruntime("GridSample", floats(2, 3, 4, 5), floats(2, 6, 7, 2) * 2, **options)
    if mode != "cubic":
        volume, grid = floats(2, 2, 3, 4, 5), floats(2, 2, 3, 4, 3)
        assert_like_onnxruntime("GridSample", volume, grid, **options)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_grid_sample_in_opset_16(mode):
    assert_like_onnxruntime("GridSample", IMAGE, floats(1, 3, 3, 2), mode=mode, opset=16)


def test_grid_points_that_are_far_away():
    x, grid = f32([[np.inf, 2]]), f32([[1e30], [-np.inf], [np.nan]])
    assert_same(run_op("GridSample", x, grid), [f32([[0, 0, np.nan]])])
    assert_same(run_op("GridSample", x, grid[:, :1], padding_mode="border"), [f32([[2]])])
    assert_same(run_op("GridSample", x, grid[:, :0]), [floats(1, 1, 0)])


@pytest.mark.parametrize("align_corners", [0, 1])
def test_affine_grid(align_corners):
    options = {"align_corners": align_corners}
    assert_like_onnxruntime("AffineGrid", floats(2, 3, 4), [2, 1, 2, 3, 4], **options)
    theta = floats(1, 2, 3)
    got = run_op("AffineGrid", theta, [1, 1, 1, 1], **options)
    assert_same(got, [theta[:, None, None, :, 2]])


def test_refusals():
    x = floats(2, 3)
    assert_refused("either 2 scales or 2 sizes", "Resize", x)
    assert_refused("either 2 scales or 2 sizes", "Resize", x, None, f32(1, 2), [2, 6])
    assert_refused("either 2 scales or 2 sizes", "Resize", x, None, f32(2))
    assert_refused("positive", "Resize", x, None, f32(1, 0))
    assert_refused("cannot be resized", "Resize", x, None, None, [2, -1])
    assert_refused("cannot be resized", "Resize", floats(0), None, None, [2])
    assert_refused("axes", "Resize", x, None, f32(2, 2), axes=[1, -1])
    assert_refused("mode", "Resize", x, None, f32(2, 2), mode="area")
    assert_refused("strings", "Resize", np.array(["a"], object), None, f32(2), mode="linear")
    assert_refused("coordinate for each", "GridSample", IMAGE, floats(1, 2, 2, 3))
    assert_refused("theta", "AffineGrid", floats(2, 2, 3), [3, 1, 2, 2])
