"""How each program hands in its answers. None of them knows of epkit."""

import sys
from pathlib import Path

import numpy as np


def save(**answers):
    """Write to the first argument, with what this process took for onnxruntime."""
    np.savez(
        sys.argv[1],
        runtime=sys.modules["onnxruntime"].InferenceSession.__module__.partition(".")[0],
        has_real_library="onnxruntime_pybind11_state" in Path("/proc/self/maps").read_text(),
        **answers,
    )
