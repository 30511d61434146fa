"""Every start pays for each import."""

import subprocess
import sys

import numpy as np

from tests.support.models import floats, make_model, node

SCRIPT = """
import sys
import numpy as np
import epkit

session = epkit.InferenceSession(sys.argv[1], providers=["cpu"])
print(session.run(None, {"x": np.ones((2, 4), np.float32)})[0].shape, "onnx" in sys.modules)
print(*{"difflib", "ml_dtypes", "epkit_cpu.reference.operators.linear_algebra"} & {*sys.modules})

import onnx
from epkit.loading.protos import pb

onnx.checker.check_model(onnx.load(sys.argv[1]).SerializeToString())
print(pb.ModelProto is onnx.ModelProto)
"""


def test_a_plain_session_does_without_onnx_and_leaves_it_usable(tmp_path):
    nodes = [node("MatMul", "x w", "p"), node("Softmax", "p", "s"), node("Cast", "s", "y", to=7)]
    model = make_model(nodes, {"x": (np.float32, ["n", 4])}, "y", {"w": floats(4, 3)})
    model.graph.output[0].type.CopyFrom(model.graph.input[0].type)
    (path := tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    done = subprocess.run([sys.executable, "-c", SCRIPT, path], capture_output=True, text=True)
    assert done.stdout == "(2, 3) False\n\nTrue\n", done.stderr


def test_the_fingerprint_sees_a_change_between_the_imports_of_the_api_and_of_core(tmp_path):
    (tmp_path / "editable").mkdir()
    script = """
import pathlib, epkit_api
pathlib.Path("editable/__init__.py").touch()
from epkit.programs.fingerprint import fingerprint
fingerprint("editable", by_contents=False)
"""
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "has changed since it was imported" in done.stderr
