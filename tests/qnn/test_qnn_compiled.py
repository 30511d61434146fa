"""Context models, in both directions between epkit and stock ONNX Runtime, and the cache."""

import gc
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from click.testing import CliRunner

import epkit
from epkit.providers.registry import registry
from epkit_qnn.plugin import QnnFactory
from tests.support.hosting import MODEL_PATHS, awkward_places
from tests.support.models import floats
from tests.support.oracles import run_plain
from tests.support.platforms import needs_symlinks
from tests.support.qnn import NAME, assert_near, on_cpu, open_session, providers, stock_session
from tests.support.quantized import Formula


def two_partitions():
    """With quantizers that stay on the CPU, and an output that is renamed by simplifying."""
    f = Formula()
    a, b = (f.rounded(f.input(floats(3, 2, 2, seed=i)), 1 / 32, np.uint8(128)) for i in range(2))
    difference = f.rounded(f.op("Sub", b, a), 1 / 32, np.uint8(128))
    y = f.op("Identity", f.op("Abs", f.op("Det", difference)))
    return f.model(y), f.feeds


MODEL, FEEDS = two_partitions()
EXPECTED = run_plain(MODEL, FEEDS)


def assert_runs_precompiled(source, options=None):
    session = open_session(source, options)
    assert_near(session.run(None, FEEDS), EXPECTED, 5e-3)
    notes = [part.note for part in session.placement().partitions if part.provider == NAME]
    assert [note.partition(";")[0] for note in notes] == ["precompiled"] * 2
    assert "Sub" not in on_cpu(session)


@pytest.mark.parametrize("path", MODEL_PATHS)
def test_a_context_model_with_its_files_at_any_path(tmp_path, monkeypatch, path):
    open_session(MODEL)  # on Windows, the plugin's private copy stays in the temporary folder
    target, scratch = awkward_places(tmp_path, monkeypatch, path)
    compiler = epkit.ModelCompiler(None, MODEL.SerializeToString(), False, providers=providers())
    compiler.compile_to_file(target)
    assert [file.name.startswith(target.stem) for file in target.parent.glob("*.bin")] == [True] * 2
    assert_runs_precompiled(target)
    gc.collect()
    assert not any(scratch.iterdir())


@pytest.mark.parametrize("embed", [False, True])
def test_stock_onnx_runtime_loads_our_context_model(tmp_path, embed):
    compiler = epkit.ModelCompiler(None, MODEL.SerializeToString(), embed, providers=providers())
    compiler.compile_to_file(path := tmp_path / "ctx.onnx")
    assert len(list(tmp_path.iterdir())) == (1 if embed else 3)
    assert_near(stock_session(str(path)).run(None, FEEDS), EXPECTED, 5e-3)
    assert_runs_precompiled(path)


@pytest.mark.parametrize("embed", ["0", "1"])
def test_we_load_stock_onnx_runtimes_context_model(tmp_path, embed):
    path = tmp_path / "ctx.onnx"
    entries = {"enable": "1", "embed_mode": embed, "file_path": str(path)}
    stock_session(MODEL, {f"ep.context_{key}": value for key, value in entries.items()})
    attributes = [a for node in onnx.load(path).graph.node for a in node.attribute]
    assert any(a.name == "main_context" and a.i == 0 for a in attributes)
    assert_runs_precompiled(path)


@pytest.fixture
def written(tmp_path):
    """What the command makes."""
    from epkit.cli import main

    onnx.save(MODEL, tmp_path / "model.onnx")
    is_installed = any(entry.name == NAME for entry in registry().entries)
    if not is_installed:
        epkit.register_execution_provider(QnnFactory())
    arguments = [tmp_path / "model.onnx", "-p", "qnn", "-o", "soc_model=60"]
    arguments += ["--output", tmp_path / "ctx.onnx"]
    result = CliRunner().invoke(main, ["compile", *map(str, arguments)])
    if not is_installed:
        epkit.unregister_execution_provider("qnn")
    assert result.exit_code == 0, result.output
    return tmp_path / "ctx.onnx", result.output


def test_the_command_names_the_chip_and_the_files(written):
    path, said = written
    binaries = sorted(path.parent.glob("*_qnn.bin"))
    assert len(binaries) == 2 and all(f"Keep {binary.name}" in said for binary in binaries)
    assert ":60:" in epkit.get_compatibility_info_from_model(path, "qnn")
    options = epkit.SessionOptions()
    options.external_data.update({binary.name: binary.read_bytes() for binary in binaries})
    assert_runs_precompiled(path.read_bytes(), options)


@needs_symlinks
def test_an_escaping_binary_is_an_error(written, tmp_path_factory):
    path, _ = written
    binary = min(path.parent.glob("*_qnn.bin"))
    outside = binary.rename(tmp_path_factory.mktemp("outside") / "binary")
    binary.symlink_to(outside)
    with pytest.raises(epkit.InvalidModel, match="outside the model's folder"):
        open_session(path)


def test_a_damaged_binary_is_an_error(written):
    path, _ = written
    binary = min(path.parent.glob("*_qnn.bin"))
    binary.write_bytes(binary.read_bytes()[:100])
    with pytest.raises(epkit.ProviderError, match="Failed to load"):
        open_session(path)


@pytest.mark.parametrize(
    ("info", "grade"),
    [
        ("v2:6:2.51.0:5.51.0:0:60:0:0", "EP_SUPPORTED_OPTIMAL"),
        ("6:2.9.0:5.9.0:3.0.0:73:0", "EP_SUPPORTED_OPTIMAL"),
        ("v2:6:2.100.0:5.100.0:0:60:0:0", "EP_UNSUPPORTED"),
        ("a:b:c:d:e:f", "EP_NOT_APPLICABLE"),
    ],
)
def test_only_a_newer_sdks_binary_is_unsupported(info, grade):
    assert QnnFactory().grade_compatibility(info, ()).name == grade


def test_a_second_session_comes_from_the_cache():
    first, second = open_session(MODEL), open_session(MODEL)
    assert_near(second.run(None, FEEDS), first.run(None, FEEDS), 0)
    cached = [
        ["from the cache" in p.note for p in s.placement().partitions if p.provider == NAME]
        for s in (first, second)
    ]
    assert cached == [[False, False], [True, True]]


def test_the_library_loads_its_context_model_only_under_its_usual_name():
    """In a process of its own, since stock ONNX Runtime may load the same library in this one."""
    script = """
import onnxruntime_qnn as qnn
import pytest
import epkit
from tests.support.hosting import narrow, operators_on, registered
from tests.support.models import floats, single_op
model = single_op("Abs", floats(2))[0].SerializeToString()
def reloaded(name):
    providers = [(name, {"backend_path": narrow(qnn.get_qnn_htp_path())}), "cpu"]
    with registered(name, qnn.get_library_path()):
        compiled = epkit.ModelCompiler(None, model, True, providers=providers).compile_to_bytes()
        return operators_on(epkit.InferenceSession(compiled, providers=providers), name)
assert reloaded("QNNExecutionProvider") == ["EPContext"]
with pytest.raises(epkit.InvalidModel, match="usual name"):
    reloaded("q")
"""
    root = Path(__file__).parents[2]
    # With freed memory overwritten, grading through a provider that was released aborts.
    command, variables = [sys.executable, "-c", script], {**os.environ, "MALLOC_PERTURB_": "170"}
    done = subprocess.run(command, cwd=root, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
