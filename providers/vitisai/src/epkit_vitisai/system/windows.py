"""Windows, where AMD's installer fills a folder, and makes a conda environment elsewhere."""

import os
import time
from pathlib import Path

from epkit_api import HardwareDevice, ProviderUnavailable
from epkit_vitisai.search_paths import prepend

NPU_CURE = "If the processor has one, enable it in the firmware and install AMD's NPU driver"
NO_PYTHON = "conda environment named ryzen-ai-<version>"

_LIBRARIES = (".", "Library/bin", "Scripts", "Lib/site-packages/onnxruntime/capi")


def driver_facts(npu: HardwareDevice, family: str, root: Path) -> dict[str, str]:
    if not npu.metadata.get("driver"):
        cure = "Enable it in Device Manager, or install AMD's NPU driver"
        raise ProviderUnavailable(f"the {family} NPU has no driver", cure)
    # The firmware comes with the driver, and states no version of its own.
    return {"driver": npu.metadata.get("driver_version", ""), "firmware": ""}


def python_of(home: Path) -> Path | None:
    """The folder is named for its version, as the environment is unless the user chose."""
    name = os.environ.get("RYZEN_AI_CONDA_ENV_NAME") or f"ryzen-ai-{home.name}"
    try:
        known = (Path.home() / ".conda/environments.txt").read_text("utf-8", "replace")
    except OSError:
        return None
    folders = [Path(line) for line in known.splitlines() if Path(line).name.lower() == name.lower()]
    return next(filter(Path.is_file, (folder / "python.exe" for folder in folders)), None)


def show_libraries(variables: dict[str, str], python: Path) -> None:
    """In place of `conda activate`."""
    prepend(variables, "PATH", [f for name in _LIBRARIES if (f := python.parent / name).is_dir()])


def wall_time_ns(reading: int) -> int:
    """Here it reads the performance counter, which all processes share."""
    return reading + time.time_ns() - time.perf_counter_ns()


def data_folders(python: Path, home: Path | None) -> list[Path]:
    return [home] if home else []
