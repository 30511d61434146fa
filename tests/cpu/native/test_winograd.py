import numpy as np
import pytest

from tests.support.convolutions import any_images, conv_model, filters
from tests.support.models import floats, make_model, node
from tests.support.native import assert_native, builds, cpu_session
from tests.support.oracles import run_plain


@pytest.mark.parametrize(("channels", "columns"), [(32, 32), (37, 83), (150, 40)])
@pytest.mark.parametrize("dilations", [(1, 1), (2, 3)])
def test_square_patches(channels, columns, dilations):
    model = conv_model(
        any_images(channels), columns, (3, 3), pads=[2, 3, 2, 3], dilations=dilations
    )
    sizes = [(1, 1, 1), (3, 9, 14), (1, 29, 42), (2, 31, 28), (0, 8, 8)]
    feeds = ({"x": floats(n, channels, h, w)} for n, h, w in sizes)
    assert_native(model, *feeds, steps=["winograd"])


@pytest.mark.parametrize(("taps", "stride"), [(2, 1), (5, 1), (3, 2)])
@pytest.mark.parametrize("channels", [48, 150])
def test_other_square_forms(taps, stride, channels):
    kernel, strides = (taps, taps), (stride, stride)
    model = conv_model(any_images(channels), 83, kernel, strides=strides, pads=[2, 1, 2, 3])
    sizes = [(1, 1, 1), (2, 21, 24), (1, 40 * stride, 41 * stride), (0, 8, 8)]
    feeds = ({"x": floats(n, channels, h, w)} for n, h, w in sizes)
    assert_native(model, *feeds, steps=["winograd"])


@pytest.mark.parametrize("size", [(7, 7), (8, 6), (4, 16)])
@pytest.mark.parametrize("channels", [48, 50])
def test_few_patches(size, channels):
    x = floats(1, channels, *size)
    assert_native(conv_model(x, 83, (3, 3), pads=[1] * 4), {"x": x}, steps=["winograd"])


@pytest.mark.parametrize("taps", [2, 3, 4, 5, 6, 7, 8, 9, 11, 13, 16])
@pytest.mark.parametrize("dilation", [1, 5])
def test_one_axis(taps, dilation):
    pads = [(taps - 1) * dilation, 1]
    model = conv_model(any_images(70, 1), 90, (taps,), pads=pads, dilations=[dilation])
    feeds = ({"x": floats(n, 70, length)} for n, length in [(1, 2), (2, 131), (1, 503), (1, 803)])
    assert_native(model, *feeds, steps=["winograd"])


@pytest.mark.parametrize(
    ("kernel", "strides"),
    [((4, 4), (1, 1)), ((1, 7), (1, 1)), ((2, 9), (1, 1)), ((3, 3), (2, 1)), ((3, 3), (1, 2))],
)
def test_other_kernels_are_transformed_across(kernel, strides):
    x = floats(2, 50, 13, 22)
    model = conv_model(x, 70, kernel, strides=strides, pads=[1, 2, 0, 1])
    assert_native(model, {"x": x}, steps=["winograd"])


@pytest.mark.parametrize("dilations", [(1, 1), (2, 3), (1, 7), (3, 130)])
@pytest.mark.parametrize("kernel", [(3, 3), (1, 5)])
@pytest.mark.parametrize("size", [(3, 131), (41, 2), (11, 301)])
def test_the_epilogue_meets_each_output_once(size, kernel, dilations):
    """Blocks end in the middle of a row, and of a period of the dilation."""
    feeds = {"x": floats(2, 32, *size)}
    pads = [taps // 2 * dilation for taps, dilation in zip(kernel, dilations, strict=True)] * 2
    nodes = [
        node("Conv", "x p", "skip"),
        node("Conv", "x w", "c", pads=pads, dilations=dilations),
        node("Tanh", "c", "t"),
        node("Add", "t skip", "y"),
    ]
    constants = {"w": filters(70, 32, *kernel), "p": filters(70, 32, 1, 1)}
    assert_native(
        make_model(nodes, feeds, "skip y", constants), feeds, steps=["matmul", "winograd"]
    )


@pytest.mark.parametrize("kernel", [(3, 3), (1, 7)])
def test_nan_and_infinity_reach_only_their_own_outputs(kernel):
    x = floats(1, 48, 18, 30)
    x[0, 3, 5, 6], x[0, 40, 12, 21], x[0, 0, 17, 29] = np.nan, np.inf, -np.inf
    model = conv_model(x, 70, kernel, pads=[1] * 4)
    assert 0.8 < np.isfinite(run_plain(model, {"x": x})[0]).mean() < 1
    assert_native(model, {"x": x}, steps=["winograd"])


def test_a_mask_is_counted_exactly():
    """Inpainting networks divide by this count, and compare it with 0."""
    feeds = {"x": (floats(1, 1, 32, 32) > 1).astype(np.float32).repeat(64, 1)}
    weights = {"w": np.ones((64, 64, 3, 3), np.float32)}
    model = make_model([node("Conv", "x w", "y", pads=[1] * 4)], feeds, "y", weights)
    assert_native(model, feeds, steps=["winograd"], rtol=0, atol=0)


def test_sums_near_overflow_stay_finite():
    feeds = {"x": np.full((1, 32, 16, 16), 3e38, np.float32)}
    weights = np.full((32, 32, 3, 3), 1 / 300, np.float32)
    model = make_model([node("Conv", "x w", "y")], feeds, "y", {"w": weights})
    assert_native(model, feeds, steps=["winograd"])


@pytest.mark.parametrize("build", builds())
@pytest.mark.parametrize("kernel", [(3, 3), (5, 5), (1, 5), (1, 7), (1, 11)])
@pytest.mark.parametrize("height", [20, 80])
def test_error_is_small_and_the_same_on_any_threads(build, kernel, height):
    feeds = {"x": np.abs(floats(1, 128, height, 24))}
    model = make_model([node("Conv", "x w", "y")], feeds, "y", {"w": filters(96, 128, *kernel)})
    (wanted,) = run_plain(model, feeds)
    one, three = (cpu_session(model, n, kernels=build).run(None, feeds)[0] for n in (1, 3))
    np.testing.assert_array_equal(one, three)
    assert np.linalg.norm(one - wanted) < 3e-6 * np.linalg.norm(wanted)
