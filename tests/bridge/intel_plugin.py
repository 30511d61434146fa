"""Tests of Intel's own plugin library, which `test_host_vendor_plugins.py` runs."""

import gc
import json

import numpy as np
import onnxruntime_ep_openvino
import pytest
from huggingface_hub import hf_hub_download

import epkit
from epkit_bridge.host.library import CPU_VENDOR
from tests.support.hosting import (
    MODEL_PATHS,
    awkward_places,
    no_missing_entries,
    operators_on,
    registered,
)
from tests.support.models import floats, make_model, node
from tests.support.oracles import run_plain

NAME = "OpenVINOExecutionProvider"
# Some processors default to bfloat16.
IN_FLOAT32 = {"load_config": json.dumps({"CPU": {"INFERENCE_PRECISION_HINT": "f32"}})}
PROVIDERS = [("intel", IN_FLOAT32), "cpu"]


@pytest.fixture(scope="module")
def intel():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(CPU_VENDOR, "0x8086")
        with registered("intel", onnxruntime_ep_openvino.get_library_path()), no_missing_entries():
            yield


def test_minilm_runs_whole_with_its_dynamic_shapes(intel):
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    session = epkit.InferenceSession(path, providers=PROVIDERS)
    reference = epkit.InferenceSession(path, providers=["cpu"])
    for shape in [(1, 16), (2, 7)]:
        ids = np.random.default_rng(0).integers(1000, 20000, shape)
        feeds = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        np.testing.assert_allclose(session.run(None, feeds), reference.run(None, feeds), atol=1e-4)
    assert [part.provider for part in session.placement().partitions] == [NAME]


@pytest.mark.parametrize(
    ("embed", "path"), [(True, "ctx.onnx"), *((False, p) for p in MODEL_PATHS)]
)
def test_its_own_compiled_form_is_written_and_loaded(intel, tmp_path, monkeypatch, embed, path):
    target, scratch = awkward_places(tmp_path, monkeypatch, path)
    feeds = {"x": floats(1, 2, 5, 5)}
    layers = [node("Conv", "x w", "c"), node("Relu", "c", "y")]
    model = make_model(layers, feeds, "y", {"w": floats(3, 2, 3, 3)})
    compiler = epkit.ModelCompiler(None, model.SerializeToString(), embed, providers=PROVIDERS)
    compiler.compile_to_file(target)
    session = epkit.InferenceSession(target, providers=PROVIDERS)
    np.testing.assert_allclose(session.run(None, feeds), run_plain(model, feeds), atol=1e-4)
    assert operators_on(session, NAME) == ["EPContext"]
    del session
    gc.collect()
    assert not any(scratch.iterdir())
