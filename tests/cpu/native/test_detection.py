import numpy as np
import pytest

from epkit_api import RunError
from tests.support.models import floats, make_model, node, single_op
from tests.support.native import assert_native, builds, cpu_session, run_with_steps
from tests.support.oracles import assert_same, run_plain


def assert_suppresses(boxes, scores, *limits, **attributes):
    """Returns how many boxes were chosen."""
    model, feeds = single_op("NonMaxSuppression", boxes, scores, *limits, **attributes)
    wanted = run_plain(model, feeds)
    for build in builds():
        outputs, steps = run_with_steps(cpu_session(model, kernels=build), feeds)
        assert steps == ["suppress", "numpy NonMaxSuppression"]
        assert_same(outputs, wanted)
    return len(wanted[0])


@pytest.mark.parametrize("centred", [0, 1])
@pytest.mark.parametrize(
    "limits", [(2**63 - 1,), (40, 0.3), (3, 1.0, 0.5), (1000, 0.1, -1.0), (1000, None, 0.0)]
)
def test_suppression(centred, limits):
    most, *thresholds = limits
    limits = np.int64([most]), *(None if t is None else np.float32(t) for t in thresholds)
    boxes, scores = floats(2, 301, 4), floats(2, 3, 301)
    assert 0 < assert_suppresses(boxes, scores, *limits, center_point_box=centred) < scores.size


@pytest.mark.parametrize("least", [None, np.float32(0), np.float32(-np.inf)])
def test_suppression_among_ties_empty_boxes_and_nan(least):
    rng = np.random.default_rng(0)
    boxes = rng.choice(np.float32([0, 1, 2, 3, 4] * 9 + [np.nan, np.inf]), (2, 200, 4))
    scores = rng.choice(np.float32([0, -0.0, 1, -1, np.inf, -np.inf, np.nan]), (2, 3, 200))
    assert assert_suppresses(boxes, scores, np.int64(200), np.float32(0.5), least)


@pytest.mark.parametrize(
    ("shape", "most"),
    [((0, 2, 3), 5), ((2, 0, 3), 5), ((2, 3, 0), 5), ((1, 1, 4), 0), ((1, 1, 4), -1)],
)
def test_suppression_of_nothing(shape, most):
    assert not assert_suppresses(floats(shape[0], shape[2], 4), floats(*shape), np.int64(most))


def test_an_overlap_above_one_is_an_error():
    arrays = floats(1, 5, 4), floats(1, 2, 5), np.int64(3), np.float32(1.5)
    model, feeds = single_op("NonMaxSuppression", *arrays)
    with pytest.raises(RunError, match=r"iou_threshold .* 1\.5"):
        cpu_session(model).run(None, feeds)


def aligning(**attributes):
    inputs = {
        "x": (np.float32, ["n", "c", "h", "w"]),
        "regions": (np.float32, ["r", 4]),
        "owners": (np.int64, ["r"]),
    }
    only = node("RoiAlign", "x regions owners", "y", output_height=2, output_width=3, **attributes)
    return make_model([only], inputs, "y")


@pytest.mark.parametrize("transformation", ["half_pixel", "output_half_pixel"])
@pytest.mark.parametrize("samples", [0, 1, 3])
def test_regions_inside_outside_and_inverted(transformation, samples):
    model = aligning(
        coordinate_transformation_mode=transformation, sampling_ratio=samples, spatial_scale=0.5
    )
    feeds = [
        {"x": floats(*shape), "regions": 10 + 15 * floats(count, 4), "owners": np.arange(count) % 2}
        for shape, count in [((2, 19, 9, 12), 60), ((2, 1, 1, 1), 20), ((2, 3, 4, 4), 0)]
    ]
    assert_native(model, *feeds, steps=["align_regions"])


def test_a_vast_region_is_sampled_only_where_the_image_is():
    """Its first bin has 2^40 by 2^40 samples, a pixel apart, of which 4 by 4 are on the image."""
    feeds = {
        "x": np.ones((1, 1, 4, 4), np.float32),
        "regions": np.float32([[0.5, 0.5, 3 * 2**40, 2 * 2**40]]),
        "owners": np.int64([0]),
    }
    model = aligning(coordinate_transformation_mode="output_half_pixel")
    (y,) = cpu_session(model).run(None, feeds)
    np.testing.assert_allclose(y.ravel() * 2.0**80, [16, 0, 0, 0, 0, 0], rtol=1e-6)


@pytest.mark.parametrize(
    ("corner", "owner", "message"),
    [(1, 2, "index 2 is out of range"), (1, -1, "index -1"), (np.nan, 0, "not finite")],
)
def test_a_region_that_is_nowhere_is_an_error(corner, owner, message):
    regions, owners = np.float32([[0, 0, 1, corner]]), np.int64([owner])
    with pytest.raises(RunError, match=message):
        cpu_session(aligning()).run(
            None, {"x": floats(2, 3, 4, 4), "regions": regions, "owners": owners}
        )


def test_a_sample_on_the_very_edge_counts():
    feeds = {
        "x": np.ones((1, 1, 3, 28), np.float32),
        "regions": np.float32([[8, 9, 11, -2]]),
        "owners": np.int64([0]),
    }
    model = make_model([node("RoiAlign", "x regions owners", "y", sampling_ratio=3)], feeds, "y")
    assert cpu_session(model).run(None, feeds)[0].item() == pytest.approx(2 / 3)
