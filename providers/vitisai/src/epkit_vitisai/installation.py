"""Where AMD's runtime is installed, and the environment that it needs."""

import importlib.util
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from epkit_api import ProviderUnavailable
from epkit_vitisai import system

VARIABLE = "RYZEN_AI_INSTALLATION_PATH"
REPORT_NAME = "offload_report.json"
CURE = f"Install Ryzen AI Software, and set {VARIABLE} or the option 'python'"


@dataclass(frozen=True)
class Installation:
    python: Path
    """Its links are not followed: a virtual environment's interpreter is one."""

    @classmethod
    def find(cls, python: str, *, has_plugin: bool) -> "Installation":
        if python:
            if found := shutil.which(python):
                return cls(Path(found).absolute())
            raise ProviderUnavailable(f"the interpreter {python!r} does not exist", CURE)
        home = _home()
        if home and (found_there := system.python_of(home)):
            return cls(found_there.absolute())
        if has_plugin or importlib.util.find_spec("voe"):
            return cls(Path(sys.executable))
        if home:
            raise ProviderUnavailable(
                f"{VARIABLE} is '{home}', which has no {system.NO_PYTHON}", CURE
            )
        raise ProviderUnavailable("the NPU is there, but AMD's runtime is not", CURE)

    def environment(self) -> dict[str, str]:
        variables = dict(os.environ)
        if self.python != Path(sys.executable):
            # Our numpy must not take the place of the older one that AMD's runtime needs.
            for name in ("PYTHONPATH", "PYTHONHOME"):
                variables.pop(name, None)
        system.show_libraries(variables, self.python)
        variables.setdefault("ORT_DISABLE_TELEMETRY", "1")
        variables["EPKIT_ALIAS"] = "0"  # under `epkit exec` too, it needs the real onnxruntime
        return variables | {"XLNX_ONNX_EP_REPORT_FILE": REPORT_NAME}

    def phoenix_xclbin(self) -> Path:
        pattern = "voe*/xclbins/phoenix/4x4.xclbin"
        folders = system.data_folders(self.python, _home())
        found = [path for folder in folders for path in sorted(folder.glob(pattern))]
        if not found:
            raise ProviderUnavailable(
                "this NPU needs phoenix/4x4.xclbin, which the installation lacks",
                "Give its path in the option 'xclbin'",
            )
        return found[0]


def _home() -> Path | None:
    return Path(home) if (home := os.environ.get(VARIABLE)) else None
