"""Views, copies and gathers."""

import itertools

import numpy as np
import pytest

import epkit
from tests.support.convolutions import any_images, filters
from tests.support.models import floats, make_model, node, single_op
from tests.support.native import assert_native, cpu_session, run_with_steps

DTYPES = [np.uint8, np.float16, np.float32, np.int64]


def counted(*shape, dtype=np.float32):
    return (np.arange(np.prod(shape)) % 251).astype(dtype).reshape(shape)


def check(nodes, x, outputs="y", steps=(), **constants):
    model = make_model(nodes, {"x": x}, outputs, constants)
    assert_native(model, {"x": x}, steps=list(steps), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(3, 70, 131), (2, 4, 300), (17, 1, 2), (0, 3, 4)])
def test_every_transposition(dtype, shape):
    perms = list(itertools.permutations(range(3)))
    nodes = [node("Transpose", "x", f"y{i}", perm=perm) for i, perm in enumerate(perms)]
    check(nodes, counted(*shape, dtype=dtype), "y0 y1 y2 y3 y4 y5")


@pytest.mark.parametrize(
    "shape", [(4, 5, 6), (20, 6), (4, 30), (2, 2, 5, 3, 2), (120,), (1, 4, 1, 30)]
)
@pytest.mark.parametrize("perm", [(0, 1, 2), (1, 0, 2), (2, 0, 1)])
def test_reshape_of_a_strided_view(shape, perm):
    nodes = [
        node("Slice", "x starts ends axes strides", "s"),
        node("Transpose", "s", "t", perm=perm),
        node("Reshape", "t shape", "y"),
    ]
    model = make_model(
        nodes,
        {"x": (np.float32, [4, 7, 12])},
        "y",
        {"starts": [1, -1], "ends": [6, -99], "axes": [1, 2], "strides": [1, -2], "shape": shape},
    )
    assert_native(model, {"x": counted(4, 7, 12)}, steps=[], rtol=0, atol=0)


def test_expand_tile_split_and_concat():
    nodes = [
        node("Expand", "x shape", "e"),
        node("Tile", "e repeats", "t"),
        node("Split", "t sizes", "a none b", axis=2),
        node("Concat", "b none a", "y", axis=-1),
    ]
    check(nodes, counted(3, 1), "y none", shape=[2, 3, 4], repeats=[1, 2, 3], sizes=[5, 0, 7])


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
@pytest.mark.parametrize("pads", [[0, 2, 3, 1, 1, 4], [0, -1, 2, 0, 2, -2], [0] * 6])
def test_pad(dtype, mode, pads):
    nodes = [node("Transpose", "x", "t", perm=[0, 2, 1]), node("Pad", "t p v", "y", mode=mode)]
    model = make_model(nodes, {"x": (dtype, ["n", "a", "b"])}, "y", {"p": pads, "v": dtype(7)})
    feeds = ({"x": counted(*shape, dtype=dtype)} for shape in [(2, 5, 4), (3, 20, 33)])
    assert_native(model, *feeds, steps=[], rtol=0, atol=0)


@pytest.mark.parametrize(
    ("value", "channels", "is_folded"), [(0, 0, True), (1, 0, False), (0, 1, False)]
)
def test_zero_padding_is_left_to_a_convolution(value, channels, is_folded):
    nodes = [node("Pad", "x p v", "t"), node("Conv", "t w", "y", strides=[2, 2], pads=[1, 0, 0, 0])]
    constants = {
        "p": [0, channels, 0, 1, 0, 0, 2, 1],
        "v": np.float32(value),
        "w": filters(9, 20 + channels, 3, 3),
    }
    model, feeds = (
        make_model(nodes, {"x": any_images(20)}, "y", constants),
        {"x": floats(2, 20, 7, 8)},
    )
    assert_native(model, feeds, steps=["conv"])
    assert (run_with_steps(cpu_session(model), feeds)[1] == ["copy", "conv", "copy"]) == is_folded


@pytest.mark.parametrize("perm", [(0, 1, 2, 3), (0, 3, 1, 2)])
@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_depth_and_space(perm, mode):
    nodes = [
        node("Transpose", "x", "t", perm=perm),
        node("DepthToSpace", "t", "y", blocksize=3, mode=mode),
        node("SpaceToDepth", "t", "z", blocksize=2),
    ]
    check(nodes, counted(2, 18, 4, 36), "y z")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_gather(dtype, axis):
    table = counted(4, 5, 33, dtype=dtype)
    for indices in (np.int32([[3, -4], [0, 0]]), np.int64([-1]), np.zeros(0, np.int64)):
        assert_native(*single_op("Gather", table, indices, axis=axis), steps=["gather"])
    check([node("Gather", "x i", "y", axis=axis)], table, i=np.int64(-2))


@pytest.mark.parametrize("index", [4, -5])
def test_gather_out_of_range(index):
    model, feeds = single_op("Gather", counted(4, 5), np.int64([0, index]))
    with pytest.raises(epkit.RunError, match=f"index {index} is out of range"):
        cpu_session(model).run(None, feeds)


@pytest.mark.parametrize("upper", [0, 1])
@pytest.mark.parametrize("diagonal", [0, 2, -3, 99, 2**63 - 1, -(2**63)])
@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.bool_])
def test_triangles(upper, diagonal, dtype):
    only = node("Trilu", "x k", "y", upper=upper)
    model = make_model([only], {"x": (dtype, list("abc"))}, "y", {"k": np.int64(diagonal)})
    shapes = [(2, 5, 9), (1, 9, 4), (1, 1, 1), (2, 0, 3), (2, 3, 0)]
    feeds = [{"x": (floats(*shape) + 9).astype(dtype)} for shape in shapes]
    assert_native(model, *feeds, steps=["triangle"])


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("planes", [2, 3, 4, 5])
@pytest.mark.parametrize("pixels", [2, 7, 2053])
def test_between_planes_and_pixels(dtype, planes, pixels):
    x = np.random.default_rng(0).integers(0, 256, (2, planes, pixels)).astype(dtype)
    for array in (x, x.swapaxes(1, 2).copy()):
        assert_native(*single_op("Transpose", array, perm=[0, 2, 1]), steps=[])
