import os
import sys
from pathlib import Path

import pytest

import epkit
from epkit.system.hardware import discover_hardware
from epkit_api import Compatibility, ProviderDevice, ProviderUnavailable
from epkit_vitisai import compatibility
from epkit_vitisai.installation import VARIABLE, Installation
from epkit_vitisai.npus import PHOENIX, find_npu
from epkit_vitisai.plugin import VitisAiFactory
from epkit_vitisai.server import Server
from tests.support.platforms import IS_WINDOWS, needs_posix, needs_windows
from tests.support.ryzen import make_machine, residual_network


@pytest.fixture(autouse=True)
def no_installation(monkeypatch):
    monkeypatch.delenv(VARIABLE, raising=False)


@pytest.mark.parametrize(
    ("device", "revision", "family"),
    [("0x1502", "0x00", PHOENIX), ("0x17f0", "0x11", "Strix"), ("0x17f0", "0x20", "Krackan")],
)
def test_known_npus(tmp_path, monkeypatch, device, revision, family):
    root = make_machine(tmp_path, monkeypatch, device, revision)
    npu, facts = find_npu(discover_hardware(), root)
    assert npu.device_id == int(device, 16)
    firmware = "" if IS_WINDOWS else "1.0.20.31"
    assert facts == {"family": family, "driver": "2.21.0", "firmware": firmware}


def why_unavailable(root, **options):
    with pytest.raises(ProviderUnavailable) as caught:
        providers = [(VitisAiFactory(root=root), options)]
        epkit.InferenceSession(residual_network("XINT8"), providers=providers)
    return str(caught.value)


def test_each_missing_part_is_named(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("epkit.system.hardware._platform.accelerators", tuple)
        assert "there is no Ryzen AI NPU" in why_unavailable(tmp_path)
    root = make_machine(tmp_path / "new", monkeypatch, device="0x1b0a")
    assert "1b0a, revision 0x10, is not a known NPU" in why_unavailable(root)
    root = make_machine(tmp_path / "bare", monkeypatch, driver=None)
    assert "the Strix NPU has no driver" in why_unavailable(root)
    root = make_machine(tmp_path / "whole", monkeypatch)
    assert "the NPU is there, but AMD's runtime is not" in why_unavailable(root)
    assert "does not exist" in why_unavailable(root, python=str(tmp_path / "python"))
    assert "offers no VitisAIExecutionProvider" in why_unavailable(root, python=sys.executable)
    monkeypatch.setenv(VARIABLE, str(tmp_path))
    assert f"which has no {'conda' if IS_WINDOWS else 'bin/python'}" in why_unavailable(root)


@needs_posix("device nodes, and no program `false`")
def test_a_broken_interpreter_and_a_closed_device_are_named(tmp_path, monkeypatch):
    root = make_machine(tmp_path, monkeypatch)
    assert "exited with status 1, loading AMD's runtime" in why_unavailable(root, python="false")
    (root / "dev/accel/accel0").unlink()
    assert "/dev/accel/accel0 cannot be opened" in why_unavailable(root)


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """As AMD's installer leaves things on Windows. Gives the folder of the environments."""
    home, environments = tmp_path / "Program Files/RyzenAI/1.8.0", tmp_path / "größe 模型/envs"
    names = "ryzen-ai-1.7.0", "ryzen-ai-1.8.0", "mine"
    files = [home / "voe-4.0-win_amd64/xclbins/phoenix/4x4.xclbin", tmp_path / ".conda/other"]
    files += [environments / name / "python.exe" for name in names]
    for path in (*files, environments / "ryzen-ai-1.8.0/Library/bin/zlib.dll"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    listed = [tmp_path / "removed/ryzen-ai-1.8.0", *(environments / name for name in names)]
    (tmp_path / ".conda/environments.txt").write_text("\n".join(map(str, listed)), "utf-8")
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    monkeypatch.setenv(VARIABLE, f"{home}\\")
    monkeypatch.delenv("RYZEN_AI_CONDA_ENV_NAME", raising=False)
    return environments


@needs_windows("AMD's conda environment")
def test_the_conda_environment_of_the_installed_version_is_found(installed, monkeypatch):
    found, wanted = Installation.find("", has_plugin=False), installed / "ryzen-ai-1.8.0"
    assert found.python == wanted / "python.exe"
    assert found.phoenix_xclbin().is_relative_to(os.environ[VARIABLE])
    folders = found.environment()["PATH"].split(os.pathsep)
    assert folders == [str(wanted), str(wanted / "Library/bin"), *os.get_exec_path()]
    monkeypatch.setenv("RYZEN_AI_CONDA_ENV_NAME", "mine")
    assert Installation.find("", has_plugin=False).python == installed / "mine/python.exe"
    monkeypatch.setenv("RYZEN_AI_CONDA_ENV_NAME", "absent")
    assert Installation.find("", has_plugin=True).python == Path(sys.executable)


@pytest.mark.parametrize(("choice", "calls"), [("1", 1), ("0", 0)])
def test_the_runtimes_telemetry_is_turned_off_by_its_own_call_too(monkeypatch, choice, calls):
    made = []
    monkeypatch.setattr("onnxruntime.disable_telemetry_events", lambda: made.append(None))
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", choice)
    Server().start("CPUExecutionProvider", "")
    assert len(made) == calls


@needs_posix("LD_LIBRARY_PATH")
def test_the_worker_gets_amds_libraries_and_none_of_our_packages(tmp_path, monkeypatch):
    packages = tmp_path / "lib/python3.12/site-packages"
    in_packages = "voe/lib", "flexmlrt/lib", "flexml/flexml_extras/lib", "onnxruntime/capi"
    libraries = [packages / name for name in in_packages]
    libraries += [tmp_path / "onnxruntime/lib", tmp_path / "deployment/lib"]
    for folder in (*libraries, tmp_path / "bin"):
        folder.mkdir(parents=True)
    (tmp_path / "bin/python").symlink_to(sys.executable)
    for name, value in {VARIABLE: tmp_path, "PYTHONPATH": "ours", "LD_LIBRARY_PATH": "own"}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    environment = Installation.find("", has_plugin=False).environment()
    folders = list(map(Path, environment["LD_LIBRARY_PATH"].split(os.pathsep)))
    assert folders[-7:] == [*libraries, Path("own")]
    assert "PYTHONPATH" not in environment
    assert environment["ORT_DISABLE_TELEMETRY"] == "1"


@pytest.mark.parametrize(
    ("change", "grade"),
    [
        ({}, "EP_SUPPORTED_OPTIMAL"),
        ({"driver": "3"}, "EP_SUPPORTED_PREFER_RECOMPILATION"),
        ({"firmware": "3"}, "EP_SUPPORTED_PREFER_RECOMPILATION"),
        ({"runtime": "3"}, "EP_UNSUPPORTED"),
        ({"family": "Krackan"}, "EP_UNSUPPORTED"),
    ],
)
def test_grades(change, grade):
    facts = {"family": "Strix", "driver": "1", "firmware": "1", "runtime": "1"}
    made, here = (ProviderDevice(None, metadata=m) for m in (facts, facts | change))
    assert compatibility.grade(compatibility.describe(made, ""), [here]) is Compatibility[grade]
    assert compatibility.grade("[another's]", [here]) is Compatibility.EP_NOT_APPLICABLE
