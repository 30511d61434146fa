import os
import subprocess
import sys

import pytest

import epkit
from epkit_api import DeviceType, HardwareDevice
from epkit_openvino.library import core
from epkit_openvino.plugin import OpenVinoFactory
from tests.support.models import floats, make_model, node
from tests.support.openvino import assert_right, on_openvino, open_session

MODEL = make_model([node("Tanh", "x", "y")], {"x": ("float32", ["n"])}, "y")


@pytest.fixture
def without_accelerators():
    if core().available_devices != ["CPU"]:
        pytest.skip("this is about a machine with no Intel GPU or NPU")


def test_listing_devices_does_not_import_openvino_and_telemetry_is_off_by_default():
    script = """
import os, sys
from epkit_api import DeviceType, HardwareDevice
from epkit_openvino.plugin import OpenVinoFactory

other = HardwareDevice(type=DeviceType.GPU, vendor_id=0x10DE)
(cpu,) = OpenVinoFactory().get_supported_devices([HardwareDevice(type=DeviceType.CPU), other])
assert not cpu.automatic and "openvino" not in sys.modules

class Watcher:
    def find_spec(self, name, *rest):
        if name == "openvino":
            sys.exit(print(os.environ.get("OPENVINO_TELEMETRY_OPTOUT")))

sys.meta_path.insert(0, Watcher())
import epkit_openvino.library
"""
    environment = {k: v for k, v in os.environ.items() if k != "OPENVINO_TELEMETRY_OPTOUT"}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output.strip() == "1"


def test_intel_hardware_without_a_driver_is_not_offered(without_accelerators):
    hardware = [HardwareDevice(type=type_, vendor_id=0x8086) for type_ in DeviceType]
    devices = OpenVinoFactory().get_supported_devices(hardware)
    assert [device.options for device in devices] == [{"device_type": "CPU"}]


def test_a_missing_npu_falls_back_and_says_so(without_accelerators):
    with pytest.warns(RuntimeWarning, match="finds no NPU, so OpenVINO's CPU runs"):
        session = open_session(MODEL, device_type="NPU")
    assert session.placement().nodes[0].status == "pending"
    for n in (2, 5):
        assert_right(session, MODEL, {"x": floats(n)})
    assert on_openvino(session) == ["Tanh"]
    note = session.placement().partitions[0].note
    assert note == "on CPU in f32, as a fallback: OpenVINO finds no NPU"


def test_the_fallback_can_be_forbidden(without_accelerators):
    options = epkit.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    with pytest.raises(epkit.ProviderUnavailable, match=r"no NPU.*forbids"):
        open_session(MODEL, options, device_type="NPU")
    assert on_openvino(open_session(MODEL, options)) == ["Tanh"]


def test_a_missing_gpu_is_an_error_with_a_cure(without_accelerators):
    with pytest.raises(epkit.ProviderUnavailable, match=r"no GPU\.1.*driver"):
        open_session(MODEL, device_type="GPU.1")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device_type": "AUTO:NPU,CPU"}, "must be CPU, GPU"),
        ({"device_type": "NPU", "precision": "FP32"}, "cannot compute in FP32"),
        ({"num_of_threads": -1}, "0 or more"),
        ({"load_config": "{not json"}, "must be JSON"),
        ({"load_config": '{"CPU": {"NO_SUCH": 1}}'}, "NO_SUCH"),
    ],
)
def test_bad_options_are_errors(options, message):
    with pytest.raises(epkit.InvalidArgument, match=message):
        open_session(MODEL, **options)


def test_options_reach_openvino(monkeypatch):
    models, compile_model = [], type(core()).compile_model

    def recording(*arguments):
        models.append(compile_model(*arguments))
        return models[-1]

    monkeypatch.setattr(type(core()), "compile_model", recording)
    open_session(
        MODEL, num_of_threads=1, num_streams=1, load_config='{"CPU": {"PERF_COUNT": true}}'
    )
    assert models[-1].get_property("INFERENCE_NUM_THREADS") == 1
    assert models[-1].get_property("PERF_COUNT") in (True, "YES")
