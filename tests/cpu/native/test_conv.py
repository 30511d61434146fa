import numpy as np
import pytest

from tests.support.convolutions import any_images, conv_model, filters
from tests.support.models import floats, make_model, node, single_op
from tests.support.native import assert_native, cpu_session, run_with_steps


def random_case(seed):
    rng = np.random.default_rng(seed)
    rank, groups = rng.integers(1, 4), int(rng.choice([1, 1, 1, 2, 3]))
    kernel, strides, dilations = (rng.integers(1, most, rank).tolist() for most in (5, 4, 3))
    sizes = [
        (k - 1) * d + rng.integers(1, 36 // rank) for k, d in zip(kernel, dilations, strict=True)
    ]
    depth, columns = (groups * int(rng.choice([1, 3, 8, 17, 40, 70])) for _ in range(2))
    x = floats(rng.integers(1, 3), depth, *sizes)
    pads = rng.integers(0, 4, 2 * rank).tolist()
    return x, conv_model(
        x, columns, kernel, strides=strides, dilations=dilations, pads=pads, group=groups
    )


@pytest.mark.parametrize("seed", range(40))
def test_random_geometry(seed):
    x, model = random_case(seed)
    assert_native(model, {"x": x})


@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize("channels", [3, 20])
def test_symbolic_sizes(auto_pad, channels):
    model = conv_model(any_images(channels), 9, (3, 4), strides=[2, 2], auto_pad=auto_pad)
    sizes = [(1, 1, 1), (2, 7, 31), (0, 5, 5), (1, 16, 16)]
    assert_native(model, *({"x": floats(n, channels, h, w)} for n, h, w in sizes), steps=["conv"])


@pytest.mark.parametrize(("channels", "kernel"), [(2100, (1, 2)), (17, (9, 9)), (16, (17, 17))])
def test_sums_longer_than_a_block(channels, kernel):
    x = floats(1, channels, 20, 33)[:, :, : kernel[0] + 2]
    assert_native(conv_model(x, 19, kernel, strides=[1, 2], pads=[1] * 4), {"x": x}, steps=["conv"])


@pytest.mark.parametrize("dilation", [5, 12, 40])
def test_taps_that_meet_only_padding(dilation):
    x = floats(2, 70, 13, 14)
    model = conv_model(x, 70, (3, 3), dilations=[dilation] * 2, pads=[dilation + 1] * 4)
    assert_native(model, {"x": x})


@pytest.mark.parametrize(("groups", "step"), [(1, "winograd"), (64, "depthwise")])
def test_a_video_is_convolved_frame_by_frame(groups, step):
    model = conv_model(any_images(64, 3), 64, (1, 3, 3), group=groups, pads=[0, 1, 1] * 2)
    feeds = [{"x": floats(n, 64, frames, 9, 10)} for n, frames in [(2, 3), (1, 1), (0, 2)]]
    assert_native(model, *feeds, steps=[step], atol=1e-4)


@pytest.mark.parametrize(
    ("groups", "depth", "columns"), [(70, 9, 8), (33, 13, 11), (5, 2100, 3), (19, 40, 20)]
)
def test_groups_that_are_panels_of_one_product(groups, depth, columns):
    model = conv_model(
        any_images(groups * depth), groups * columns, (3, 3), group=groups, pads=[1, 2, 0, 1]
    )
    feeds = [{"x": floats(n, groups * depth, h, w)} for n, h, w in [(1, 2, 1), (2, 9, 11)]]
    assert_native(model, *feeds, steps=["conv"])


def test_pointwise_is_a_matrix_product():
    x = floats(2, 21, 5, 7)
    assert_native(conv_model(x, 33, (1, 1)), {"x": x}, steps=["matmul"])


@pytest.mark.parametrize("kernel", [(7,), (3, 3), (9, 9)])
def test_one_output_channel_sums_along_the_depth(kernel):
    rank = len(kernel)
    model = conv_model(any_images(37, rank), 1, kernel, pads=[4] * 2 * rank)
    feeds = ({"x": floats(n, 37, *[size] * rank)} for n, size in [(1, 3), (3, 41), (0, 4)])
    assert_native(model, *feeds, steps=["thin_conv"])


def test_a_few_output_channels():
    x = floats(2, 70, 9, 14)
    assert_native(conv_model(x, 3, (3, 3), pads=[1] * 4), {"x": x})


def test_weights_and_bias_as_inputs():
    model, feeds = single_op("Conv", floats(1, 18, 9, 9), filters(6, 9, 3, 3), floats(6), group=2)
    assert_native(model, feeds, steps=["pack", "conv"])


def test_computed_weights_are_packed_once():
    nodes = [node("Cast", "half", "v", to=1), node("Mul", "v g", "w"), node("Conv", "x w", "y")]
    constants = {"half": filters(300, 300, 1).astype(np.float16), "g": floats(300, 1, 1)}
    feeds = {"x": floats(1, 300, 5)}
    assert_native(make_model(nodes, feeds, "y", constants), feeds, steps=["matmul"])


@pytest.mark.parametrize("channels", [3, 37])
@pytest.mark.parametrize("stride", [1, 2, 3])
@pytest.mark.parametrize("width", [2, 3, 5, 7])
def test_depthwise(channels, stride, width):
    pads = [1, width // 2, 2, width]
    model = conv_model(
        any_images(channels), channels, (3, width), group=channels, strides=[2, stride], pads=pads
    )
    sizes = [(1, 1, 1), (2, 6, 13), (1, 3, 150), (0, 4, 4)]
    feeds = ({"x": floats(n, channels, h, w)} for n, h, w in sizes)
    assert_native(model, *feeds, steps=["depthwise"])


@pytest.mark.parametrize(("depth", "columns"), [(1, 2), (2, 2), (3, 4), (4, 4), (1, 8), (8, 8)])
@pytest.mark.parametrize("groups", [2, 9])
def test_several_groups_share_a_vector(groups, depth, columns):
    options = {"group": groups, "strides": [1, 2], "dilations": [2, 1], "pads": [1, 2, 2, 1]}
    model = conv_model(any_images(groups * depth), groups * columns, (3, 2), **options)
    feeds = [{"x": floats(n, groups * depth, h, w)} for n, h, w in [(1, 2, 1), (2, 6, 140)]]
    feeds[1]["x"][:, depth, 2, 3] = np.nan  # which must stay within its group
    assert_native(model, *feeds, steps=["depthwise"] if columns == 2 else None)


def test_dilated_depthwise_over_one_axis():
    x = floats(2, 24, 50)
    model = conv_model(x, 24, (3,), group=24, dilations=[9], pads=[9, 30])
    assert_native(model, {"x": x}, steps=["depthwise"])


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"activation": "Relu"},
        {"activation": "HardSwish"},
        {"activation": "Clip", "activation_params": [-0.5, 0.25]},
        {"activation": "HardSigmoid", "activation_params": [0.3, 0.4]},
    ],
)
def test_fused_conv(attributes):
    feeds = {"x": floats(2, 5, 6, 7), "z": floats(2, 9, 4, 5)}
    fused = node("FusedConv", "x w b z", "y", domain="com.microsoft", **attributes)
    model = make_model([fused], feeds, "y", {"w": filters(9, 5, 3, 3), "b": floats(9)})
    assert_native(model, feeds, steps=["conv"])


def test_a_long_stride_of_a_free_length_leaves_the_batch_outermost():
    nodes = [node("Conv", "x w", "c", strides=[320]), node("Transpose", "c", "t", perm=[0, 2, 1])]
    nodes += [node("LayerNormalization", "t scale", "y")]
    constants = {"w": filters(20, 1, 400), "scale": floats(20)}
    model = make_model(nodes, {"x": (np.float32, ["n", 1, "length"])}, "y", constants)
    _, steps = run_with_steps(cpu_session(model), {"x": floats(2, 1, 2000)})
    assert steps == ["conv", "normalize"]


@pytest.mark.parametrize(
    ("channels", "layout", "pads"),
    [
        (3, (3, 3, 3, 3), [1, 1, 1, 1]),
        (5, (5, 1, 7, 7), [3, 3, 3, 3]),
        (1, (4, 1, 15, 15), [20, 90, 0, 2]),
        (8, (6, 4, 2, 1), [0, 0, 5, 70]),
        (2, (2, 1, 1, 4), [0, 0, 0, 0]),
    ],
)
def test_filters_of_wide_images_stay_channels_first(channels, layout, pads):
    convolve = node("Conv", "x w b", "c", group=channels // layout[1], pads=pads)
    nodes = [convolve, node("Tanh", "c", "y")]
    constants = {"w": filters(*layout), "b": floats(layout[0])}
    feeds = {"x": floats(2, channels, 19, 83)}
    assert_native(make_model(nodes, feeds, "y", constants), feeds, steps=["planar_conv"])


def test_a_planar_filter_takes_any_size_and_an_epilogue():
    nodes = [
        node("Conv", "x w", "c", pads=[1] * 4),
        node("Add", "c x", "s"),
        node("Tanh", "s", "y"),
    ]
    model = make_model(
        nodes, {"x": (np.float32, ["n", 3, "h", "w_"])}, "y", {"w": filters(3, 3, 3, 3)}
    )
    sizes = [(1, 1, 1), (2, 17, 130), (0, 4, 4), (1, 33, 5)]
    assert_native(model, *({"x": floats(n, 3, h, w)} for n, h, w in sizes), steps=["planar_conv"])
