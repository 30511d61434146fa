"""Unchanged libraries give the same answers under `epkit exec` as on onnxruntime.

`make test-clients` runs this. Its name keeps it out of `make test`.
"""

import filecmp
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from epkit.generation import LanguageModel

PROGRAMS = Path(__file__).with_name("programs")
ENVIRONMENTS = Path(os.environ["EPKIT_TEST_CLIENTS"]).absolute()
NO_TELEMETRY = {"HF_HUB_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1", "ORT_DISABLE_TELEMETRY": "1"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    def on(runtime, environment, program, *arguments):
        answers = tmp_path_factory.mktemp(program) / "answers.npz"
        launcher = ["-m", "epkit", "exec"] if runtime == "epkit" else []
        python = ENVIRONMENTS / environment / "bin/python"
        command = [python, *launcher, PROGRAMS / f"{program}.py", answers, *arguments]
        subprocess.run(command, env=os.environ | NO_TELEMETRY, check=True, timeout=900)
        found = dict(np.load(answers), path=answers)
        assert found["runtime"] == runtime
        assert found["has_real_library"] == (runtime == "onnxruntime")
        return found

    return on


@pytest.fixture(scope="module")
def speech(run):
    return run("onnxruntime", "inference", "speak")


def both(run, *program):
    return run("epkit", *program), run("onnxruntime", *program)


def test_rapidocr(run):
    ours, theirs = both(run, "inference", "read_text")
    assert "Three boxes of pencils" in theirs["texts"]
    assert_array_equal(ours["texts"], theirs["texts"])
    assert_array_equal(ours["boxes"], theirs["boxes"])
    assert_allclose(ours["scores"], theirs["scores"], atol=1e-4)


def test_fastembed(run):
    ours, theirs = both(run, "inference", "embed_texts")
    assert theirs["here"].shape == (4, 384)
    for key in ("here", "in_workers"):
        assert_allclose(ours[key], theirs[key], atol=1e-5)


def test_piper(run, speech):
    ours = run("epkit", "inference", "speak")
    for key in ("first", "second"):
        assert len(speech[key]) > speech["rate"]
        assert_allclose(ours[key], speech[key], atol=1e-3)


def test_faster_whispers_voice_detector(run, speech):
    ours, theirs = both(run, "inference", "find_speech", speech["path"])
    assert len(theirs["spans"]) == 2
    assert_array_equal(ours["spans"], theirs["spans"])
    assert_allclose(ours["chances"], theirs["chances"], atol=1e-4)


@pytest.fixture(scope="module")
def generated(run, tmp_path_factory):
    """A decoder's folder, and what optimum writes with it on onnxruntime."""
    folder = tmp_path_factory.mktemp("decoder")
    run("onnxruntime", "optimum", "export_generator", folder)
    return folder, run("onnxruntime", "optimum", "generate_text", folder)


def test_generation_from_optimums_folder(generated):
    folder, theirs = generated
    texts, continued = theirs["texts"].tolist(), theirs["continued"].tolist()
    assert LanguageModel(folder).generate(texts, max_new_tokens=16) == continued
    # That environment has the older tokenizers.
    command = [ENVIRONMENTS / "optimum/bin/python", "-m", "epkit", "generate", folder]
    command += ["--prompt", texts[0], "--max-new-tokens", "16"]
    assert subprocess.check_output(command, text=True, timeout=900) == continued[0] + "\n"


def test_optimum(run, generated):
    folder, theirs = generated
    ours = run("epkit", "optimum", "generate_text", folder)
    for key in ("greedy", "beams", "bound"):
        assert theirs[key].shape[1] > 16
        assert_array_equal(ours[key], theirs[key])


@pytest.fixture(scope="module")
def exports(run, tmp_path_factory):
    """The folder and the answers of each runtime, ours first."""
    folders = {runtime: tmp_path_factory.mktemp(runtime) for runtime in ("epkit", "onnxruntime")}
    return [
        (f / "onnx", run(name, "optimum", "export_quantized", f)) for name, f in folders.items()
    ]


def test_sentence_transformers(exports):
    (our_folder, ours), (their_folder, theirs) = exports
    assert "MatMulInteger" in theirs["quantized_operators"]
    assert filecmp.cmp(our_folder / "model_int8.onnx", their_folder / "model_int8.onnx", False)
    assert "SkipLayerNormalization" in ours["optimized_operators"]
    for key in ("original", "optimized"):
        assert_allclose(ours[key], theirs[key], atol=1e-5)
    # Flipped roundings cascade, so each runtime is held to the original. Embeddings have length 1.
    for answers in (ours, theirs):
        assert (answers["quantized"] * theirs["original"]).sum(axis=1).min() > 0.97


def test_onnxruntimes_weight_quantizer_and_optimizer(run, exports):
    ours, theirs = both(run, "optimum", "shrink_weights", exports[1][0] / "model.onnx")
    assert {"MatMulNBits", "SkipLayerNormalization"} <= set(theirs["operators"])
    for key in ("four_bits", "halves"):
        assert_array_equal(ours[key], theirs[key])
