import numpy as np
import pytest

from tests.support.convolutions import any_images
from tests.support.models import floats, make_model, node, single_op
from tests.support.native import assert_native

KINDS = [("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1})]


@pytest.mark.parametrize(("op_type", "counting"), KINDS)
@pytest.mark.parametrize(
    "window",
    [
        {"kernel_shape": [3], "pads": [2, 1]},
        {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4, "ceil_mode": 1},
        {"kernel_shape": [2, 3], "strides": [1, 3], "auto_pad": "SAME_LOWER"},
        {"kernel_shape": [2, 2], "dilations": [2, 1], "ceil_mode": 1, "strides": [3, 2]},
        {"kernel_shape": [17, 17], "pads": [8] * 4, "strides": [4, 4]},
        {"kernel_shape": [2, 1, 3], "pads": [1, 0, 0, 0, 0, 2]},
    ],
)
def test_windows(op_type, counting, window):
    rank = len(window["kernel_shape"])
    model = make_model(
        [node(op_type, "x", "y", **window, **counting)], {"x": any_images(19, rank)}, "y"
    )
    feeds = ({"x": floats(n, 19, *[size] * rank)} for n, size in [(2, 3), (1, 54 // rank), (0, 4)])
    assert_native(model, *feeds, steps=["pool"])


@pytest.mark.parametrize("op_type", ["MaxPool", "AveragePool"])
def test_nan_and_infinities(op_type):
    x = floats(1, 5, 8, 8)
    x[0, 0, 0, 0], x[0, 1, 4, 4], x[0, 2], x[0, 3, 3, 3] = np.nan, np.nan, -np.inf, np.inf
    assert_native(*single_op(op_type, x, kernel_shape=[3, 3], pads=[1] * 4), steps=["pool"])
