import numpy as np
import pytest

from tests.support.models import floats, make_model, node, single_op
from tests.support.native import assert_native


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
@pytest.mark.parametrize("aligned", [0, 1])
def test_points_inside_outside_and_nowhere(padding, mode, aligned):
    only = node("GridSample", "x grid", "y", mode=mode, padding_mode=padding, align_corners=aligned)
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


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
@pytest.mark.parametrize("sizes", [(9,), (4, 1, 6)])
def test_lines_and_volumes(padding, mode, sizes):
    x, grid = floats(2, 3, *sizes), floats(2, *[5] * len(sizes), len(sizes))
    model, feeds = single_op("GridSample", x, grid, mode=mode, padding_mode=padding)
    assert_native(model, feeds, steps=["grid_sample"])


@pytest.mark.parametrize(("parts", "has_mask"), [(1, False), (2, True)])
@pytest.mark.parametrize(
    ("kernel", "outputs", "window"),
    [
        ((3, 3), (5, 7), {"pads": [1] * 4}),
        ((1, 2), (3, 5), {"strides": [2, 1], "dilations": [1, 2]}),
        ((2, 1, 2), (4, 7, 3), {}),
    ],
)
def test_deformable_convolution(parts, has_mask, kernel, outputs, window):
    taps, x = parts * int(np.prod(kernel)), floats(2, 6, *(5, 7, 4)[: len(kernel)])
    offsets, mask = floats(2, taps * len(kernel), *outputs) * 2, floats(2, taps, *outputs)
    arrays = x, floats(5, 6, *kernel), offsets, *([floats(5), mask] if has_mask else [])
    assert_native(*single_op("DeformConv", *arrays, offset_group=parts, **window))
