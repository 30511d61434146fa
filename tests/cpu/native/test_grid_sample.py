import numpy as np
import pytest

from tests.support.models import floats, make_model, node
from tests.support.native import assert_native


@pytest.mark.parametrize("padding", ["zeros", "border"])
@pytest.mark.parametrize("aligned", [0, 1])
def test_points_inside_outside_and_nowhere(padding, aligned):
    only = node("GridSample", "x grid", "y", padding_mode=padding, align_corners=aligned)
    inputs = {"x": (np.float32, list("nchw")), "grid": (np.float32, ["n", "p", "q", 2])}
    feeds = [
        {"x": floats(*image), "grid": floats(image[0], *points, 2)}
        for image, points in [
            ((2, 19, 5, 7), (9, 6)),
            ((1, 1, 1, 1), (4, 4)),
            ((2, 3, 2, 2), (0, 3)),
        ]
    ]
    special = [-1, 1, 0, 1e30, -1e30, np.inf, -np.inf, np.nan]
    grid = np.stack(np.meshgrid(special, special), -1, dtype=np.float32)[None]
    feeds.append({"x": floats(1, 4, 3, 6), "grid": grid})
    assert_native(make_model([only], inputs, "y"), *feeds, steps=["grid_sample"])
