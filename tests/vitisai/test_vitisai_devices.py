import os
import sys
from pathlib import Path

import pytest

import epkit
from epkit.providers.hardware import discover_hardware
from epkit_api import Compatibility, ProviderDevice, ProviderUnavailable
from epkit_vitisai import compatibility
from epkit_vitisai.installation import VARIABLE, Installation
from epkit_vitisai.npus import PHOENIX, find_npu
from epkit_vitisai.plugin import VitisAiFactory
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
    assert facts == {"family": family, "driver": "2.21.0", "firmware": "1.0.20.31"}


def why_unavailable(root, **options):
    with pytest.raises(ProviderUnavailable) as caught:
        providers = [(VitisAiFactory(root=root), options)]
        epkit.InferenceSession(residual_network("XINT8"), providers=providers)
    return str(caught.value)


def test_each_missing_part_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("epkit.providers.hardware.SYSFS", tmp_path)
    assert "there is no Ryzen AI NPU" in why_unavailable(tmp_path)
    root = make_machine(tmp_path / "new", monkeypatch, device="0x1b0a")
    assert "1b0a, revision 0x10, is not a known NPU" in why_unavailable(root)
    root = make_machine(tmp_path / "bare", monkeypatch, driver=None)
    assert "the Strix NPU has no driver" in why_unavailable(root)
    root = make_machine(tmp_path / "whole", monkeypatch)
    assert "the NPU is there, but AMD's runtime is not" in why_unavailable(root)
    assert "does not exist" in why_unavailable(root, python=str(tmp_path / "python"))
    assert "offers no VitisAIExecutionProvider" in why_unavailable(root, python=sys.executable)
    assert "exited with status 1, loading AMD's runtime" in why_unavailable(root, python="false")
    monkeypatch.setenv(VARIABLE, str(tmp_path))
    assert "which has no bin/python" in why_unavailable(root)
    (root / "dev/accel/accel0").unlink()
    assert "/dev/accel/accel0 cannot be opened" in why_unavailable(root)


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
