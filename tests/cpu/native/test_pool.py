import numpy as np
import pytest

from tests.support.convolutions import any_images
from tests.support.models import floats, make_model, node, single_op
from tests.support.native import assert_native

KINDS = [("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1})]
WINDOWS = [
    {"kernel_shape": [3], "pads": [2, 1]},
    {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4, "ceil_mode": 1},
    {"kernel_shape": [2, 3], "strides": [1, 3], "auto_pad": "SAME_LOWER"},
    {"kernel_shape": [2, 2], "dilations": [2, 1], "ceil_mode": 1, "strides": [3, 2]},
    {"kernel_shape": [17, 17], "pads": [8] * 4, "strides": [4, 4]},
    {"kernel_shape": [2, 1, 3], "pads": [1, 0, 0, 0, 0, 2]},
]


def after_pixels(rank, op_type, **attributes):
    """The channels lie last, as a convolution leaves them."""
    perm = [0, rank + 1, *range(1, rank + 1)]
    return [node("Transpose", "x", "t", perm=perm), node(op_type, "t", "y", **attributes)]


@pytest.mark.parametrize(("op_type", "counting"), KINDS)
@pytest.mark.parametrize("window", WINDOWS)
def test_windows(op_type, counting, window):
    rank = len(window["kernel_shape"])
    nodes = after_pixels(rank, op_type, **window, **counting)
    model = make_model(nodes, {"x": (np.float32, [*"nabc"[: 1 + rank], 19])}, "y")
    feeds = ({"x": floats(n, *[size] * rank, 19)} for n, size in [(2, 3), (1, 54 // rank), (0, 4)])
    assert_native(model, *feeds, steps=["pool"] * (2 if window["kernel_shape"][0] == 17 else 1))


@pytest.mark.parametrize("op_type", ["MaxPool", "AveragePool"])
def test_nan_and_infinities(op_type):
    x = floats(1, 5, 8, 8)
    x[0, 0, 0, 0], x[0, 1, 4, 4], x[0, 2], x[0, 3, 3, 3] = np.nan, np.nan, -np.inf, np.inf
    window, pixels = {"kernel_shape": [3, 3], "pads": [1] * 4}, {"x": np.moveaxis(x, 1, 3)}
    model = make_model(after_pixels(2, op_type, **window), pixels, "y")
    assert_native(model, pixels, steps=["pool"])
    assert_native(*single_op(op_type, np.tile(x, 5), **window), steps=["pool_planes"])


@pytest.mark.parametrize(("op_type", "counting"), KINDS)
@pytest.mark.parametrize("window", WINDOWS)
def test_planes_are_pooled_along_their_rows(op_type, counting, window):
    rank = len(window["kernel_shape"])
    only = node(op_type, "x", "y", **window, **counting)
    sizes = [(2, 3), (1, 72 // rank), (0, 4)]
    feeds = ({"x": floats(n, 1, *range(size, size + rank))} for n, size in sizes)
    steps = ["pool"] * (rank == 3) + ["pool_planes"]
    assert_native(make_model([only], {"x": any_images(1, rank)}, "y"), *feeds, steps=steps)


@pytest.mark.parametrize(("op_type", "counting"), KINDS)
@pytest.mark.parametrize(
    ("window", "passes"),
    [
        ({"kernel_shape": [5, 5, 5], "pads": [2, 1, 0, 2, 1, 4], "strides": [2, 3, 2]}, 3),
        ({"kernel_shape": [3, 3, 3], "pads": [1] * 6, "strides": [2, 1, 2], "ceil_mode": 1}, 2),
        ({"kernel_shape": [1, 17, 18], "pads": [0, 8, 8] * 2, "strides": [1, 17, 2]}, 1),
    ],
)
def test_large_windows_that_overlap_are_taken_apart(op_type, counting, window, passes):
    feeds = {"x": floats(2, 6, 20, 21, 19)}
    model = make_model(after_pixels(3, op_type, **window, **counting), feeds, "y")
    assert_native(model, feeds, steps=["pool"] * passes)


@pytest.mark.parametrize("window", [w for w in WINDOWS if w["kernel_shape"][0] < 17])
@pytest.mark.parametrize(("channels", "outputs"), [(19, "y i"), (1, "i")])
def test_indices_are_those_of_the_first_maximum(window, channels, outputs):
    rank = len(window["kernel_shape"])
    shape, few = (2, channels, *range(7, 7 + rank)), np.float32([0, 1, -np.inf, np.nan])
    arrays = [floats(*shape), np.full(shape, -np.inf, np.float32)]
    arrays += [np.random.default_rng(0).choice(few[:count], shape) for count in (3, 4)]
    only = node("MaxPool", "x", "y i", **window)
    model = make_model([only], {"x": any_images(channels, rank)}, outputs)
    assert_native(model, *({"x": x} for x in arrays))


@pytest.mark.parametrize(("op_type", "counting"), KINDS)
@pytest.mark.parametrize("channels", [1, 19])
def test_a_window_longer_than_its_input(op_type, counting, channels):
    outputs = "y i" if op_type == "MaxPool" else "y"
    only = node(op_type, "x", outputs, kernel_shape=[2, 5], strides=[2, 3], **counting)
    feeds = ({"x": floats(2, channels, *sizes)} for sizes in [(6, 8), (1, 8), (1, 3), (4, 2)])
    assert_native(make_model([only], {"x": any_images(channels, 2)}, outputs), *feeds)
