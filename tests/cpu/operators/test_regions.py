import numpy as np
import pytest

from tests.support.contrib import assert_as_onnxruntime, int32
from tests.support.layers import assert_like_onnxruntime, assert_refused, f32
from tests.support.models import floats
from tests.support.oracles import assert_same, run_op

IMAGES = floats(2, 3, 9, 11)
OWNERS = np.arange(30) % 2
# Some of the regions are tiny, and some lie partly or wholly outside.
_STARTS = floats(30, 2) * 8 + 6
CORNERS = np.hstack([_STARTS, _STARTS + np.abs(floats(30, 2, seed=1)) * 10])


@pytest.mark.parametrize("pooled_shape", [[1, 1], [2, 3], [7, 7]])
def test_max_roi_pool(pooled_shape):
    regions = np.column_stack([OWNERS, CORNERS.round()]).astype(np.float32)
    options = {"pooled_shape": pooled_shape, "spatial_scale": 0.5}
    assert_like_onnxruntime("MaxRoiPool", IMAGES, regions, **options)


@pytest.mark.parametrize("opset", [10, 16])
@pytest.mark.parametrize("sampling_ratio", [0, 1, 3])
@pytest.mark.parametrize("mode", ["avg", "max"])
def test_roi_align(opset, sampling_ratio, mode):
    options = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5, "mode": mode}
    options |= {"opset": opset, "sampling_ratio": sampling_ratio}
    assert_like_onnxruntime("RoiAlign", IMAGES, CORNERS, OWNERS, **options)


def test_no_regions_and_regions_without_area():
    assert_same(run_op("RoiAlign", IMAGES, CORNERS[:0], OWNERS[:0]), [floats(0, 3, 1, 1)])
    got = run_op("MaxRoiPool", IMAGES, floats(0, 5), pooled_shape=[2, 1])
    assert_same(got, [floats(0, 3, 2, 1)])
    got = run_op("RoiAlign", IMAGES, f32([2, 2, 2, 2]), [0])
    assert_same(got, [np.zeros((1, 3, 1, 1), np.float32)])


def test_refusals():
    assert_refused("batch index 2", "RoiAlign", IMAGES, CORNERS[:1], [2])
    assert_refused("batch index for each", "RoiAlign", IMAGES, CORNERS, [0])
    assert_refused("not finite", "RoiAlign", IMAGES, f32([0, 0, np.inf, 1]), [0])
    assert_refused("mode", "RoiAlign", IMAGES, CORNERS, OWNERS, mode="sum")
    regions = f32([-1, 0, 0, 1, 1])
    assert_refused("batch index -1", "MaxRoiPool", IMAGES, regions, pooled_shape=[1, 1])


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
@pytest.mark.parametrize("size", [(4, 6), (1, 3)])
def test_crop_and_resize(mode, size):
    regions = f32([0, 0, 1, 1], [0.9, 0.15, 0.2, 0.7], [-0.3, 0.4, 0.8, 1.35])
    arrays = floats(2, 3, 5, 8), regions, int32(1, 0, 1), int32(*size)
    assert_as_onnxruntime("CropAndResize", *arrays, mode=mode, extrapolation_value=-7.0)
