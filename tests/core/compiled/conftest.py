import numpy as np
import onnx
import pytest

from tests.support.models import floats, make_model, node


@pytest.fixture
def model():
    """Two partitions for the saver, with a Tanh and a shape computation among them."""
    nodes = [
        node("MatMul", "x w", "a", name="first"),
        node("Tanh", "a", "b", name="tanh"),
        node("Shape", "x", "shape", name="shape"),
        node("Add", "b bias", "c", name="second"),
        node("Reshape", "c shape", "d", name="reshape"),
        node("Identity", "d", "y", name="rename"),
        node("Identity", "d", "again", name="repeat"),
    ]
    weights = {"w": floats(24, 24), "bias": floats(24)}
    return make_model(nodes, {"x": (np.float32, ["n", 24])}, "y again", weights)


@pytest.fixture
def path(model, tmp_path):
    onnx.save(model, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"
