import numpy as np
import pytest

from tests.support.layers import assert_like_onnxruntime, assert_refused, f32
from tests.support.models import floats
from tests.support.oracles import assert_same, run_op

BOXES = np.abs(floats(2, 60, 4))
SCORES = floats(2, 3, 60).round(1)  # Rounded, so that some tie, and some equal a threshold.


@pytest.mark.parametrize("center_point_box", [0, 1])
@pytest.mark.parametrize(
    "limits",
    [([4],), ([2**63 - 1], f32(0.3)), ([9], f32(0.5), f32(0.5)), ([9], f32(1), f32(0))],
)
def test_images_and_classes_are_independent(limits, center_point_box):
    options = {"center_point_box": center_point_box}
    assert_like_onnxruntime("NonMaxSuppression", BOXES, SCORES, *limits, **options)


def test_boxes_without_area_suppress_nothing():
    got = run_op("NonMaxSuppression", f32([[1, 1, 1, 1]] * 2), f32([[1, 2]]), 5)
    assert_same(got, [np.array([[0, 0, 1], [0, 0, 0]])])


@pytest.mark.parametrize(
    "inputs",
    [
        (BOXES, SCORES),
        (BOXES, SCORES, -1),
        (BOXES, SCORES, 5, None, f32(99)),
        (BOXES[:, :0], SCORES[..., :0], 5),
    ],
)
def test_nothing_is_selected(inputs):
    assert_same(run_op("NonMaxSuppression", *inputs), [np.zeros((0, 3), np.int64)])


def test_refusals():
    assert_refused("each box", "NonMaxSuppression", BOXES[:, 1:], SCORES)
    assert_refused("one element", "NonMaxSuppression", BOXES, SCORES, [1, 2])
    assert_refused("iou_threshold", "NonMaxSuppression", BOXES, SCORES, 1, f32(1.5))
