import numpy as np
import pytest

from tests.support.models import floats, make_model, node
from tests.support.native import assert_native

TRANSFORMATIONS = "asymmetric align_corners half_pixel half_pixel_symmetric pytorch_half_pixel"
MODES = [
    {"mode": "linear"},
    *({"nearest_mode": m} for m in ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")),
]
ANY = {"x": (np.float32, ["n", "h", "w", 19])}
CHANNELS_FIRST = node("Transpose", "x", "t", perm=[0, 3, 1, 2])


@pytest.mark.parametrize("transformation", TRANSFORMATIONS.split())
@pytest.mark.parametrize("mode", MODES)
def test_scales_and_sizes(transformation, mode):
    attributes = {"coordinate_transformation_mode": transformation, **mode}
    nodes = [
        CHANNELS_FIRST,
        node("Resize", "t - scales", "y", **attributes),
        node("Resize", "t - - sizes", "z", axes=[3, 2], **attributes),
    ]
    constants = {"scales": np.float32([1, 1, 0.6, 2.5]), "sizes": [6, 1]}
    feeds = ({"x": floats(*shape, 19)} for shape in [(2, 7, 9), (1, 2, 1), (1, 4, 6), (0, 3, 3)])
    assert_native(make_model(nodes, ANY, "y z", constants), *feeds, steps=["resize"] * 2)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(
    "scales", [(1, 1, 2, 3), (1, 1, 1, 70), (1, 2, 1, 0.5), (1, 1, 2, 1.5, 2), (1, 1, 1), (3,)]
)
def test_any_axes_of_a_planar_input(mode, scales):
    feeds = {"x": floats(*(2, 3, 4, 5, 6)[: len(scales)])}
    nodes = [node("Resize", "x - scales", "y", mode=mode)]
    assert_native(make_model(nodes, feeds, "y", {"scales": np.float32(scales)}), feeds)


@pytest.mark.parametrize(("op_type", "opset", "scale"), [("Upsample", 9, 2.5), ("Resize", 10, 0.7)])
def test_old_forms(op_type, opset, scale):
    feeds, constants = {"x": floats(1, 2, 10, 7)}, {"scales": np.float32([1, 1, scale, 3])}
    model = make_model([node(op_type, "x scales", "y")], feeds, "y", constants, opset=opset)
    assert_native(model, feeds, steps=["resize"])


def test_sizes_of_another_input():
    nodes = [
        CHANNELS_FIRST,
        node("Shape", "like", "s"),
        node("Resize", "t - - s", "y", mode="linear"),
    ]
    model = make_model(nodes, {**ANY, "like": (np.float32, ["m", 19, "a", "b"])}, "y")
    likes = [(1, 19, 9, 4), (1, 19, 3, 5), (2, 19, 4, 4)]
    assert_native(model, *({"x": floats(1, 3, 5, 19), "like": floats(*s)} for s in likes))


def test_nan_stays_out_where_it_has_no_weight():
    feeds = {"x": floats(1, 4, 4, 19)}
    feeds["x"][0, 1, 2] = np.nan
    resize = node(
        "Resize", "t - s", "y", mode="linear", coordinate_transformation_mode="asymmetric"
    )
    model = make_model([CHANNELS_FIRST, resize], feeds, "y", {"s": np.float32([1, 1, 2, 2])})
    assert_native(model, feeds, steps=["resize"])
