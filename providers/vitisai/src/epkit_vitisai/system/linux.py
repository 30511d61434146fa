"""Linux, where AMD's archive makes a virtual environment."""

import os
from pathlib import Path

from epkit_api import HardwareDevice, ProviderUnavailable
from epkit_vitisai.search_paths import prepend

_DRIVER = "amdxdna"
NPU_CURE = f"If the processor has one, enable it in the firmware and load the {_DRIVER} driver"
NO_PYTHON = "bin/python"

_XRT = Path("/opt/xilinx/xrt")
_PACKAGES = "lib/python3*/site-packages"
_LIBRARIES = (
    f"{_PACKAGES}/voe/lib",
    f"{_PACKAGES}/flexmlrt/lib",
    f"{_PACKAGES}/flexml/flexml_extras/lib",
    f"{_PACKAGES}/onnxruntime/capi",
    f"{_PACKAGES}/*/tools/peano/lib",
    "onnxruntime/lib",
    "deployment/lib",
)


def driver_facts(npu: HardwareDevice, family: str, root: Path) -> dict[str, str]:
    node = npu.metadata.get("device_node")
    if npu.metadata.get("driver") != _DRIVER or not node:
        raise ProviderUnavailable(
            f"the {family} NPU has no driver", f"Install {_DRIVER}, on Linux 6.10 or later"
        )
    if not os.access(root / node.lstrip("/"), os.R_OK | os.W_OK):
        raise ProviderUnavailable(
            f"{node} cannot be opened", "Join the group that owns it, or pass it to the container"
        )
    module = root / "sys/module" / _DRIVER
    return {
        # A driver that came with the kernel has no version of its own.
        "driver": _text(module / "version") or _text(root / "proc/sys/kernel/osrelease"),
        "firmware": _text(root / "sys/class/accel" / Path(node).name / "device/fw_version"),
    }


def python_of(home: Path) -> Path | None:
    return next(filter(Path.is_file, (home / "bin/python", home / "venv/bin/python")), None)


def show_libraries(variables: dict[str, str], python: Path) -> None:
    libraries = [folder for name in _LIBRARIES for folder in sorted(python.parents[1].glob(name))]
    if _XRT.is_dir():
        libraries.insert(0, _XRT / "lib")  # the driver's own, before any bundled copy
        variables.setdefault("XILINX_XRT", str(_XRT))
    prepend(variables, "LD_LIBRARY_PATH", libraries)
    prepend(variables, "PATH", [python.parent])


def data_folders(python: Path, home: Path | None) -> list[Path]:
    return [python.parents[1], *sorted(python.parents[1].glob(_PACKAGES))]


def wall_time_ns(reading: int) -> int:
    return reading


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
