"""Real models give the answers that they give on Linux, with the AVX2 kernels on both.

    python -m tests.windows.check_models FOLDER      # on Linux, writes the answers
    EPKIT_TEST_ANSWERS=FOLDER pytest tests/windows/check_models.py

benchmarks/models.py builds the models, into the folder that EPKIT_ZOO names.
"""

import os
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import epkit
from benchmarks.race import ZOO, distance
from epkit_cpu.plan import native_stretch

# The two builds do the same arithmetic in the same order, so only their C libraries can differ.
MODELS, BOUND = ["minilm", "resnet50-qdq", "smollm2-q4"], 1e-6
AVX2 = "cpu", {"kernels": "avx2"}


def answers_of(name):
    address = native_stretch.kernel_address
    with mock.patch.object(native_stretch, "kernel_address", wraps=address) as linking:
        session = epkit.InferenceSession(ZOO / name / "model.onnx", providers=[AVX2])
        outputs = session.run(None, dict(np.load(ZOO / name / "inputs.npz")))
    assert {call.args[0].name for call in linking.call_args_list} == {"avx2"}
    return outputs


@pytest.mark.parametrize("name", MODELS)
def test_a_model_gives_linuxs_answers(name):
    wanted = np.load(Path(os.environ["EPKIT_TEST_ANSWERS"], f"{name}.npz"))
    for start in ("cold", "warm"):
        error = distance(answers_of(name), list(wanted.values()))
        print(f"{name}, {start}: {error:.1e}")
        assert error <= BOUND
    assert list(Path(os.environ["EPKIT_CACHE_DIR"]).rglob("*.bin")), "no plan was stored"


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for model in MODELS:
        np.savez(Path(sys.argv[1], model), *answers_of(model))
