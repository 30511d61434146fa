import gc
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

from tests.support.models import floats, make_model, node


@pytest.fixture
def model():
    """Relu(x @ w), which the provider runs on several threads if x has many rows."""
    nodes = [node("MatMul", "x w", "p", name="product"), node("Relu", "p", "y", name="relu")]
    model = make_model(nodes, {"x": (np.float32, ["n", 256])}, "y", {"w": floats(256, 256)})
    model.graph.output[0].type.CopyFrom(model.graph.input[0].type)
    return model


@pytest.fixture
def check():
    def runs_correctly(session, rows=3):
        (y,) = session.run(None, {"x": floats(rows, 256)})
        expected = np.maximum(floats(rows, 256) @ floats(256, 256), 0)
        np.testing.assert_allclose(y, expected, atol=1e-3)

    return runs_correctly


@pytest.fixture
def path(model, tmp_path, monkeypatch):
    """The model as model.onnx, in the working folder."""
    monkeypatch.chdir(tmp_path)
    Path("model.onnx").write_bytes(model.SerializeToString())
    return tmp_path / "model.onnx"


@pytest.fixture
def python(path):
    """Runs code as program.py in a new interpreter, and returns the finished process."""

    def run(code, *arguments, launcher=(), status=0):
        Path("program.py").write_text(textwrap.dedent(code))
        done = subprocess.run(
            [sys.executable, *launcher, "program.py", *arguments],
            capture_output=True,
            text=True,
            timeout=120,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        )
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture
def no_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()
