"""Sizes that come as the elements of an input."""

import numpy as np
import pytest

from epkit_api import RunError
from tests.support.models import floats, make_model, node
from tests.support.native import assert_native, cpu_session


def test_top_k():
    inputs = {"x": (np.float32, ["a", "b"]), "k": (np.int64, [1])}
    model = make_model([node("TopK", "x k", "y i")], inputs, "y i")
    feeds = [{"x": floats(3, 40), "k": np.int64([k])} for k in (5, 0, 40, 5)]
    assert_native(model, *feeds, steps=["top_k"])
    for wrong in (41, -1):
        with pytest.raises(RunError, match=str(wrong)):
            cpu_session(model).run(None, {"x": floats(3, 40), "k": np.int64([wrong])})


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resizing_to_an_images_size(mode):
    nodes = [
        node("Shape", "x", "front", end=2),
        node("Cast", "size", "wide", to=7),
        node("Concat", "front wide", "sizes", axis=0),
        node("Resize", "x - - sizes", "large", mode=mode),
        node("Relu", "large", "y"),
    ]
    model = make_model(nodes, {"x": (np.float32, list("nchw")), "size": (np.int32, [2])}, "y")
    sizes = [(9, 31), (2, 3), (5, 7), (1, 1), (0, 4)]
    assert_native(model, *({"x": floats(2, 3, 5, 7), "size": np.int32(size)} for size in sizes))
    with pytest.raises(RunError):
        cpu_session(model).run(None, {"x": floats(2, 3, 5, 7), "size": np.int32([4, -4])})


def test_the_batch_may_be_resized_too():
    inputs = {"x": (np.float32, list("nchw")), "sizes": (np.int64, [4])}
    model = make_model([node("Resize", "x - - sizes", "y")], inputs, "y")
    sizes = [(4, 3, 10, 14), (2, 6, 5, 7), (8, 3, 5, 7)]
    assert_native(model, *({"x": floats(4, 3, 5, 7), "sizes": np.int64(size)} for size in sizes))


def test_an_affine_grid():
    inputs = {"theta": (np.float32, ["n", 2, 3]), "size": (np.int64, [4])}
    model = make_model([node("AffineGrid", "theta size", "y")], inputs, "y")
    sizes = [(2, 3, 5, 7), (2, 1, 1, 1), (2, 1, 0, 3)]
    assert_native(model, *({"theta": floats(2, 2, 3), "size": np.int64(size)} for size in sizes))
