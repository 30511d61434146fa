"""Intel's and Microsoft's own plugin libraries, unmodified."""

import subprocess
import sys
from pathlib import Path

import onnxruntime_ep_webgpu
import pytest

import epkit
from tests.support.hosting import registered
from tests.support.models import floats, make_model, node


def test_intels_plugin(tmp_path):
    """In a process of its own: its openvino.dll and the openvino package's have the same name."""
    here = Path(__file__).parent
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        "--basetemp",
        tmp_path,
    ]
    done = subprocess.run(
        [*command, here / "intel_plugin.py"], cwd=here.parents[1], capture_output=True
    )
    assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")


def test_webgpu_is_refused_with_a_reason():
    """Which reason depends on whether the machine has a GPU that it could use."""
    model = make_model([node("Abs", "x", "y")], {"x": floats(2)}, "y").SerializeToString()
    with (
        pytest.raises(epkit.ProviderUnavailable, match=r"plugins that compile|offers none|adapter"),
        registered("web", onnxruntime_ep_webgpu.get_library_path()),
    ):
        epkit.InferenceSession(model, providers=["web"])
