import platform

import pytest

import epkit
from epkit.system import hardware
from epkit.system.hardware import linux, macos
from epkit.system.hardware.plug_and_play import Record, device_of
from epkit.system.hardware.vendors import maker_in
from epkit_api import DeviceType
from tests.support.models import node
from tests.support.platforms import IS_WINDOWS, needs_windows
from tests.support.toys import CPU, open_session


@pytest.fixture
def root(tmp_path, monkeypatch):
    if IS_WINDOWS:
        pytest.skip("no file on Windows can have the colons of a PCI address")
    monkeypatch.setattr(hardware, "_platform", linux)
    monkeypatch.setattr(linux, "SYSFS", tmp_path)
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
    monkeypatch.setattr(hardware._platform, "accelerators", lambda: walks.append(1) or ())
    assert open_session([node("Neg", "x", "y")], providers=["cpu"]).get_providers() == [CPU]
    assert walks == []


@pytest.mark.parametrize(
    ("is_display", "hardware_id", "wanted"),
    [
        (True, r"PCI\VEN_10DE&DEV_2860&SUBSYS_3C5E17AA&REV_A1", ("GPU", "NVIDIA", 0x10DE, 0x2860)),
        (False, r"PCI\VEN_10DE&DEV_2330&SUBSYS_16C110DE&REV_A1", ("GPU", "NVIDIA", 0x10DE, 0x2330)),
        (True, r"PCI\VEN_1002&DEV_150E&SUBSYS_1DF31043&REV_C1", ("GPU", "AMD", 0x1002, 0x150E)),
        (False, r"PCI\VEN_1022&DEV_17F0&SUBSYS_17F01022&REV_10", ("NPU", "AMD", 0x1022, 0x17F0)),
        (True, r"PCI\VEN_8086&DEV_7d55", ("GPU", "Intel", 0x8086, 0x7D55)),
        (False, r"PCI\VEN_8086&DEV_7D1D&SUBSYS_00000000&REV_04", ("NPU", "Intel", 0x8086, 0x7D1D)),
        (True, r"ACPI\VEN_QCOM&DEV_0C36&REV_0049", ("GPU", "Qualcomm", 0x17CB, 0x0C36)),
        (False, r"ACPI\QCOM0D0A", ("NPU", "Qualcomm", 0x17CB, 0x0D0A)),
        (True, r"ACPI\NVDA200A", ("GPU", "NVIDIA", 0x10DE, 0x200A)),
        (True, "RdpIdd_IndirectDisplay", None),
        (True, r"VMBUS\{da0a7802-e377-4aac-8e77-0558eb1073f8}", None),
        (False, "", None),
    ],
)
def test_windows_hardware_ids(is_display, hardware_id, wanted):
    found = device_of(Record(is_display, hardware_id))
    assert (found and (found.type.name, found.vendor, found.vendor_id, found.device_id)) == wanted


def test_a_device_on_windows_has_the_metadata_of_linux_and_of_onnx_runtime():
    name = r"PCI\VEN_10DE&DEV_2860&SUBSYS_3C5E17AA&REV_A1"
    found = device_of(Record(True, name, "RTX", "nvlddmkm", "32.0", 0x1C4, 0x1F_0002, 70000))
    assert found.metadata == {
        "pci_bus_id": "0001:c4:1f.2",
        "revision": "0xa1",
        "driver": "nvlddmkm",
        "driver_version": "32.0",
        "Description": "RTX",
        "LUID": "70000",
        "Discrete": "1",
    }
    assert device_of(Record(True, r"ACPI\NVDA200A", bus=0, address=0)).metadata == {}


@needs_windows("this registry")
def test_windows_names_the_processors_maker():
    assert hardware.discover_hardware()[0].vendor_id == maker_in(platform.processor()) != 0


@pytest.mark.parametrize(
    ("name", "vendor"),
    [("GenuineIntel", 0x8086), ("AuthenticAMD", 0x1022), ("Qualcomm Technologies Inc", 0x17CB)],
)
def test_the_names_that_windows_has_for_makers(name, vendor):
    assert maker_in(name) == vendor


@pytest.mark.parametrize(
    ("chip", "wanted"),
    [
        ("Apple M2 Pro", [("CPU", 0x106B), ("GPU", 0x106B)]),
        ("VirtualApple @ 2.50GHz processor", [("CPU", 0x106B), ("GPU", 0x106B)]),
        ("Intel(R) Core(TM) i7-9750H CPU @ 2.60GHz", [("CPU", 0x8086)]),
    ],
)
def test_a_mac(monkeypatch, chip, wanted):
    monkeypatch.setattr(hardware, "_platform", macos)
    monkeypatch.setattr(macos, "_chip", lambda: chip)
    assert [(d.type.name, d.vendor_id) for d in hardware.discover_hardware()] == wanted
