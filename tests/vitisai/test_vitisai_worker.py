"""Real ONNX Runtime in the worker, with Qualcomm's plugin in the place of AMD's provider."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime_qnn
import psutil
import pytest

import epkit
from epkit.testing import check_provider
from epkit_api import InvalidArgument, InvalidModel, ProviderError
from epkit_api.toolkit.worker import Process
from epkit_vitisai.compiled import Compiled
from epkit_vitisai.installation import REPORT_NAME, VARIABLE
from epkit_vitisai.plugin import VitisAiFactory
from tests.support.models import floats
from tests.support.platforms import IS_WINDOWS
from tests.support.providers import CPU
from tests.support.ryzen import FEEDS, QuarkModel, make_machine, residual_network

NAME = VitisAiFactory.name
STAND_IN = {
    "ep_library": onnxruntime_qnn.get_library_path(),
    "extra_options": json.dumps(
        {"backend_path": onnxruntime_qnn.get_qnn_htp_path(), "soc_model": 60}
    ),
    "offload_proof": "context",  # only AMD's provider writes the report
}
KILLED = "exited with status 15" if IS_WINDOWS else "died of SIGKILL"
MODEL = residual_network("XINT8")


@pytest.fixture
def on_npu(tmp_path, monkeypatch):
    monkeypatch.delenv(VARIABLE, raising=False)
    root = make_machine(tmp_path / "machine", monkeypatch)
    factory = VitisAiFactory(ep_name="QNNExecutionProvider", root=root)
    return lambda **options: [(factory, STAND_IN | options)]


@pytest.fixture
def hooks(monkeypatch):
    """By action, a function that sees the process and the arguments before a request is sent."""
    hooks, call = {}, Process.call

    def hooked(process, request, **more):
        hooks.get(request[0], lambda *_: None)(process, *request[1:])
        return call(process, request, **more)

    monkeypatch.setattr(Process, "call", hooked)
    return hooks


def check(session, model=MODEL, feeds=FEEDS):
    (actual,) = session.run(None, feeds)
    (expected,) = epkit.InferenceSession(model, providers=["cpu"]).run(None, feeds)
    assert np.linalg.norm(actual - expected) < 0.06 * np.linalg.norm(expected)
    assert list(session.placement().counts()) == [NAME]
    return actual


def note(session):
    (partition,) = session.placement().partitions
    return partition.note


@pytest.mark.parametrize("mode", ["XINT8", "A8W8", "A16W8"])
def test_quarks_integer_modes_run_at_each_shape(on_npu, mode):
    model = residual_network(mode, shape=("n", 4, 8, 8))
    session = epkit.InferenceSession(model, providers=on_npu())
    for count in (1, 3):
        check(session, model, {"x": floats(count, 4, 8, 8)})
        assert note(session).startswith("1 compiled")


def test_metadata_passes_and_the_key_follows_the_weights(on_npu, hooks):
    seen = []
    hooks["compile"] = lambda _, source, __, settings: seen.append((onnx.load(source), settings))
    for seed in (0, 1):
        model = residual_network("XINT8", seed)
        check(epkit.InferenceSession(model, providers=on_npu(cache_key="../same")), model)
    (model, first), (_, second) = seen
    assert [(p.key, p.value) for p in model.metadata_props] == [
        ("vaip_model_md5sum", "../from the model")
    ]
    assert model.ir_version <= 11
    assert first["options"]["cache_key"].isalnum()
    assert first["options"]["cache_key"] != second["options"]["cache_key"]
    assert not Path(first["options"]["cache_dir"]).exists()


def test_the_cache_and_compiled_models_spare_the_compiler(on_npu, hooks):
    fresh = check(epkit.InferenceSession(MODEL, providers=on_npu()))
    compiled = epkit.ModelCompiler(None, MODEL, providers=on_npu()).compile_to_bytes()
    hooks["compile"] = lambda *_: pytest.fail("it compiled again")
    for model, origin in [(MODEL, "from the cache"), (compiled, "precompiled")]:
        session = epkit.InferenceSession(model, providers=on_npu())
        assert np.array_equal(check(session), fresh)
        assert note(session).startswith(f"{origin}; 1 compiled")


def reporting(**counts):
    def write(process, source, target, settings):
        folder = Path(settings["options"]["cache_dir"], settings["options"]["cache_key"])
        folder.mkdir()
        rows = [{"name": name, "nodeNum": count} for name, count in counts.items()]
        (folder / REPORT_NAME).write_text(json.dumps({"deviceStat": rows}))

    return write


def test_the_report_is_the_proof_of_offload(on_npu, hooks):
    with pytest.warns(RuntimeWarning, match="no readable report"):
        session = epkit.InferenceSession(MODEL, providers=on_npu(offload_proof="report"))
    assert list(session.placement().counts()) == [CPU]
    options = epkit.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    hooks["compile"] = reporting(all=9, CPU=7, VITIS_EP_CPU=2)
    with pytest.raises(ProviderError, match="no node on the NPU, and 9 on the CPU"):
        epkit.InferenceSession(MODEL, options, on_npu())
    hooks["compile"] = reporting(all=9, NPU=7, VITIS_EP_CPU=2)
    session = epkit.InferenceSession(MODEL, options, on_npu(offload_proof="report"))
    assert note(session) == "7 nodes on the NPU, 2 on the worker's CPU"


def test_a_runtime_that_takes_nothing_is_caught(on_npu):
    model = QuarkModel("XINT8")
    model = model.finished(model.add("Einsum", "x", equation="abcc->abc"))  # Qualcomm's lacks this
    with pytest.warns(RuntimeWarning, match="compiled no node"):
        session = epkit.InferenceSession(model, providers=on_npu(bf16=True))
    assert session.placement().counts() == {CPU: 1}


def test_a_worker_that_dies_or_hangs_is_an_error_and_comes_back(on_npu, hooks):
    session = epkit.InferenceSession(MODEL, providers=on_npu(run_timeout=3))
    hooks["compile"] = lambda *_: pytest.fail("it compiled again")
    for fault, words in [(psutil.Process.kill, KILLED), (psutil.Process.suspend, "gave no answer")]:
        hooks["run"] = lambda process, *_, fault=fault: fault(psutil.Process(process.pid))
        with pytest.raises(ProviderError, match=f"{NAME}'s process {words}.* while running"):
            session.run(None, FEEDS)
    del hooks["run"]
    check(session)


def test_the_runtimes_events_lie_within_the_partitions(on_npu, tmp_path):
    options = epkit.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    session = epkit.InferenceSession(MODEL, options, on_npu())
    check(session)
    events = json.loads(Path(session.end_profiling()).read_text())
    (outer,) = [event for event in events if event["cat"] == "partition"]
    inner = [event for event in events if event["cat"] == "Node"]
    assert inner
    assert all(0 < event["ts"] - outer["ts"] < outer["dur"] for event in inner)


def test_target_and_xclbin_follow_from_the_npu(on_npu, hooks, tmp_path, monkeypatch):
    xclbin = tmp_path / "4x4.xclbin"
    xclbin.touch()
    with pytest.raises(InvalidArgument, match="'xclbin' is only for Phoenix"):
        epkit.InferenceSession(MODEL, providers=on_npu(xclbin=xclbin))
    root, seen = make_machine(tmp_path / "old", monkeypatch, device="0x1502"), {}
    factory = VitisAiFactory(ep_name="QNNExecutionProvider", root=root)
    with pytest.raises(ProviderError, match=r"needs phoenix/4x4\.xclbin"):
        epkit.InferenceSession(MODEL, providers=[(factory, STAND_IN)])
    hooks["compile"] = lambda *arguments: seen.update(arguments[-1]["options"])
    check(epkit.InferenceSession(MODEL, providers=[(factory, STAND_IN | {"xclbin": xclbin})]))
    assert (seen["target"], seen["xclbin"]) == ("X1", str(xclbin))


def test_the_kits_report_shows_the_npu_and_hides_the_key(on_npu):
    [(factory, options)] = on_npu(bf16=True, encryption_key="0123abcd")
    report = check_provider(factory, options, only="test_matmul_2d", rtol=1e-2, atol=1e-2)
    report.assert_passed()
    assert "family='Strix'" in report.setting["devices"]
    assert "encryption_key='<secret>'" in report.setting["options"]


def test_a_stored_key_cannot_be_a_path():
    with pytest.raises(InvalidModel, match="not the bytes of a Vitis AI program"):
        Compiled.unpacked(Compiled([], [], "../elsewhere", "", b"").packed())
