"""An output depends on its own window alone, bit for bit, whichever kernel computes it."""

import numpy as np
import pytest

from tests.support.convolutions import conv_model
from tests.support.models import floats, make_model, node
from tests.support.native import builds, cpu_session, run_with_steps
from tests.support.oracles import assert_same, run_plain

INTRUDERS = [np.nan, np.inf, -np.inf, 1e30, 3e38, 0.5]


def conv(step, shape, columns, *kernel, **attributes):
    """The step that must compute it, the input, and the model."""
    x = floats(*shape)
    attributes.setdefault("pads", [taps // 2 for taps in kernel] * 2)
    return step, x, conv_model(x, columns, kernel, **attributes)


def transposed(step, shape, columns, *kernel, **attributes):
    return conv(step, shape, columns, *kernel, op_type="ConvTranspose", **attributes)


def pool(op_type, shape, *kernel, is_last=True, **attributes):
    """The layout in which the image comes decides the kernel."""
    x, pads = floats(*shape), [taps // 2 for taps in kernel] * 2
    nodes = [node(op_type, "image", "y", kernel_shape=kernel, pads=pads, **attributes)]
    x, order = (np.moveaxis(x, 1, 3).copy(), [0, 3, 1, 2]) if is_last else (x, [0, 1, 2, 3])
    nodes.insert(0, node("Transpose", "x", "image", perm=order))
    return "pool" if is_last else "pool_planes", x, make_model(nodes, {"x": x}, "y")


def resize(step, shape, scale, **attributes):
    x, nodes = floats(*shape), [node("Resize", "x - scales", "y", **attributes)]
    return step, x, make_model(nodes, {"x": x}, "y", {"scales": np.float32([1, 1, scale, scale])})


CONVOLUTIONS = {
    "3x3": conv("winograd", (2, 37, 15, 18), 70, 3, 3),
    "3x3, shared weights": conv("winograd", (1, 32, 41, 40), 40, 3, 3),
    "3x3, dilated": conv("winograd", (1, 32, 21, 26), 40, 3, 3, dilations=[2, 3]),
    "3x3, strided": conv("winograd", (2, 50, 29, 30), 64, 3, 3, strides=[2, 2]),
    "2x2": conv("winograd", (1, 40, 19, 22), 48, 2, 2),
    "5x5": conv("winograd", (1, 20, 23, 26), 40, 5, 5),
    "7x7": conv("winograd", (1, 20, 23, 26), 40, 7, 7),
    "3x9": conv("winograd", (1, 20, 13, 46), 64, 3, 9),
    **{f"{n} taps": conv("winograd", (2, 50, 151), 70, n) for n in (*range(2, 14), 15, 17)},
    "11 taps, dilated": conv("winograd", (1, 50, 403), 70, 11, dilations=[3]),
    "3 taps, strided": conv("winograd", (2, 100, 203), 128, 3, strides=[2]),
    "direct": conv("conv", (2, 21, 25, 28), 19, 3, 3, strides=[3, 3]),
    "three axes": conv("conv", (1, 18, 9, 10, 11), 19, 3, 3, 3),
    "few channels": conv("conv", (2, 3, 25, 28), 19, 5, 5, strides=[2, 2]),
    "pointwise": conv("matmul", (2, 21, 9, 11), 19, 1, 1),
    "thin": conv("thin_conv", (2, 70, 15, 18), 1, 3, 3),
    "wide groups": conv("conv", (1, 21, 15, 18), 57, 3, 3, group=3),
    "narrow groups": conv("depthwise", (1, 18, 15, 18), 18, 3, 3, group=9),
    "depthwise": conv("depthwise", (2, 21, 15, 18), 21, 3, 3, group=21),
    "depthwise, strided": conv("depthwise", (1, 21, 25, 28), 21, 5, 5, group=21, strides=[2, 2]),
    "depthwise, dilated": conv("depthwise", (1, 5, 25, 28), 5, 3, 3, group=5, dilations=[2, 3]),
    "transposed": transposed("winograd", (1, 48, 15, 18), 48, 4, 4, strides=[2, 2], pads=[1] * 4),
    "transposed, uneven": transposed("conv", (1, 7, 15, 18), 19, 3, 5, strides=[2, 3]),
    "transposed, one axis": transposed("winograd", (1, 64, 99), 24, 16, strides=[8]),
    "transposed, groups": transposed("depthwise", (1, 21, 15, 18), 21, 3, 3, group=21),
}
OTHERS = {
    "average": pool("AveragePool", (2, 21, 15, 18), 3, 3),
    "average by axes": pool("AveragePool", (1, 21, 25, 28), 7, 7, count_include_pad=1),
    "average of planes": pool("AveragePool", (2, 1, 25, 28), 5, 5, is_last=False, strides=[2, 2]),
    "maximum of planes": pool("MaxPool", (2, 21, 15, 18), 3, 3, is_last=False, strides=[2, 2]),
    "maximum": pool("MaxPool", (2, 21, 15, 18), 3, 3, strides=[2, 2]),
    "nearest": resize("resize", (1, 21, 15, 18), 1.5, mode="nearest"),
    "linear": resize("resize", (1, 21, 15, 18), 3, mode="linear"),
    "linear, shrinking": resize("resize", (2, 1, 32, 36), 0.75, mode="linear"),
    "cubic": resize("filter", (1, 21, 25, 28), 3, mode="cubic"),
    "antialiased": resize("filter", (1, 3, 48, 52), 0.5, mode="linear", antialias=1),
}


def scattered(shape):
    """Some elements here and there, and at the ends of rows, which touch others in memory."""
    chosen = np.zeros(shape, bool)
    chosen.flat[np.random.default_rng(shape).choice(chosen.size, 8)] = True
    rows = chosen[0].reshape(shape[1], -1, shape[-1])
    rows[-1, rows.shape[1] // 2, -1] = rows[0, rows.shape[1] // 3, 0] = True
    return chosen


def reach(model, chosen):
    """Which outputs have one of the chosen inputs in their window."""
    (marked,) = run_plain(model, {"x": np.where(chosen, np.nan, 0).astype(np.float32)})
    reached = np.isnan(marked)
    assert 0 < reached.mean() < 0.95
    return reached


def runner(model, step, build):
    session = cpu_session(model, kernels=build)

    def run(x):
        (y,), steps = run_with_steps(session, {"x": x})
        assert step in steps
        assert not [name for name in steps if name.startswith("numpy")]
        return y

    return run


@pytest.mark.parametrize("build", builds())
@pytest.mark.parametrize("name", [*CONVOLUTIONS, *OTHERS])
def test_nothing_outside_the_window_changes_a_bit(name, build):
    step, x, model = (CONVOLUTIONS | OTHERS)[name]
    chosen, run = scattered(x.shape), runner(model, step, build)
    apart, clean = ~reach(model, chosen), run(x)
    assert_same([clean], run_plain(model, {"x": x}))
    for intruder in INTRUDERS:
        y = run(np.where(chosen, np.float32(intruder), x))
        np.testing.assert_array_equal(y.view(np.uint32)[apart], clean.view(np.uint32)[apart])


@pytest.mark.parametrize("build", builds())
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_a_window_of_zeros_gives_exactly_the_bias(name, build):
    step, x, model = CONVOLUTIONS[name]
    chosen = scattered(x.shape)
    apart, (bias,) = ~reach(model, chosen), run_plain(model, {"x": np.zeros_like(x)})
    y = runner(model, step, build)(np.where(chosen, 1000 * x, 0))
    np.testing.assert_array_equal(y[apart], bias[apart])


@pytest.mark.parametrize("build", builds())
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_an_infinity_inside_the_window_keeps_its_sign(name, build):
    step, x, model = CONVOLUTIONS[name]
    x = np.where(scattered(x.shape), np.float32(np.inf), x)
    (wanted,), y = run_plain(model, {"x": x}), runner(model, step, build)(x)
    assert np.isinf(wanted).any()
    np.testing.assert_allclose(y, wanted, rtol=1e-4, atol=1e-5)
