import pytest

import epkit
from epkit.providers import hardware
from epkit_api import DeviceType
from tests.support.models import node
from tests.support.toys import CPU, open_session


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "SYSFS", tmp_path)
    return tmp_path


def write(folder, **files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(f"{text}\n")


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def test_gpus_and_npus(root):
    for slot, kind, vendor, device in [
        ("01", "0x030200", "0x10de", "0x2330"),
        ("02", "0x020000", "0x8086", "0x1533"),
        ("03", "0x118000", "0x1022", "0x17f0"),
        ("04", "0x120000", "0x8086", "0x7d1d"),
        ("05", "garbage", "", ""),
    ]:
        folder = root / f"devices/pci/0000:{slot}:00.0"
        write(folder, vendor=vendor, device=device, **{"class": kind})
        link(root / "bus/pci/devices" / folder.name, folder)
    write(root / "devices/platform/npu")
    link(root / "devices/pci/0000:03:00.0/driver", root / "bus/pci/drivers/amdxdna")
    for index, target in enumerate(["pci/0000:03:00.0", "pci/0000:04:00.0", "platform/npu"]):
        link(root / f"class/accel/accel{index}/device", root / "devices" / target)
    found = hardware.discover_hardware()[1:]
    assert [(d.type.name, d.vendor, d.device_id) for d in found] == [
        ("GPU", "NVIDIA", 0x2330),
        ("NPU", "AMD", 0x17F0),
        ("NPU", "Intel", 0x7D1D),
        ("NPU", "", 0),
    ]
    assert found[1].metadata == {
        "pci_bus_id": "0000:03:00.0",
        "driver": "amdxdna",
        "device_node": "/dev/accel/accel0",
    }


def pci_device(root, vendor, pci_class, card=None):
    folder = root / "bus/pci/devices/0000:05:00.0"
    write(folder, vendor=vendor, **{"class": pci_class})
    if card:
        write(folder / "drm" / card)
    return hardware.discover_hardware()[1]


@pytest.mark.parametrize(
    ("vendor", "card", "kind"),
    [("0x1002", None, "GPU"), ("0x8086", "card1", "GPU"), ("0x8086", None, "NPU")],
)
def test_a_processing_accelerator_may_be_a_gpu(root, vendor, card, kind):
    assert pci_device(root, vendor, "0x120000", card).type.name == kind


def test_a_gpu_has_onnx_runtimes_metadata(root):
    metadata = pci_device(root, "0x10de", "0x030000", "card0").metadata
    assert metadata == {"pci_bus_id": "0000:05:00.0", "card_idx": "0", "Discrete": "1"}


@pytest.mark.parametrize(
    ("folder", "files", "vendor"),
    [
        ("", {"modalias": "cpu:type:x86,ven0000fam0006mod008F:feature:,0000"}, ("Intel", 0x8086)),
        ("", {"modalias": "cpu:type:x86,ven0002fam0019mod0011:feature:,0000"}, ("AMD", 0x1022)),
        ("cpu0/regs/identification", {"midr_el1": "0x00000000511f0011"}, ("Qualcomm", 0x17CB)),
        ("", {}, ("", 0)),
    ],
)
def test_the_cpu(root, folder, files, vendor):
    write(root / "devices/system/cpu" / folder, **files)
    (cpu,) = hardware.discover_hardware()
    assert (cpu.type, cpu.vendor, cpu.vendor_id) == (DeviceType.CPU, *vendor)
    assert epkit.get_ep_devices()[0].device == cpu


def test_a_session_on_the_cpu_walks_no_bus(monkeypatch):
    walks = []
    monkeypatch.setattr(hardware, "_accelerators", walks.append)
    assert open_session([node("Neg", "x", "y")], providers=["cpu"]).get_providers() == [CPU]
    assert walks == []
