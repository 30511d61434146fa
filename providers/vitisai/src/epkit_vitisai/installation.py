"""Where AMD's runtime is installed, and the environment that it needs."""

import importlib.util
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from epkit_api import ProviderUnavailable

VARIABLE = "RYZEN_AI_INSTALLATION_PATH"
REPORT_NAME = "offload_report.json"
CURE = f"Install Ryzen AI Software, and set {VARIABLE} or the option 'python'"
_XRT = Path("/opt/xilinx/xrt")
_PACKAGE_LIBRARIES = (
    "voe/lib",
    "flexmlrt/lib",
    "flexml/flexml_extras/lib",
    "onnxruntime/capi",
    "*/tools/peano/lib",
)
_OWN_LIBRARIES = ("onnxruntime/lib", "deployment/lib")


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
        if home := os.environ.get(VARIABLE):
            for candidate in (Path(home, "bin/python"), Path(home, "venv/bin/python")):
                if candidate.is_file():
                    return cls(candidate.absolute())
            raise ProviderUnavailable(f"{VARIABLE} is {home!r}, which has no bin/python", CURE)
        if has_plugin or importlib.util.find_spec("voe"):
            return cls(Path(sys.executable))
        raise ProviderUnavailable("the NPU is there, but AMD's runtime is not", CURE)

    def environment(self) -> dict[str, str]:
        variables = dict(os.environ)
        if self.python != Path(sys.executable):
            # Our numpy must not take the place of the older one that AMD's runtime needs.
            for name in ("PYTHONPATH", "PYTHONHOME"):
                variables.pop(name, None)
        libraries = [folder for name in _PACKAGE_LIBRARIES for folder in self._in_packages(name)]
        libraries += [folder for name in _OWN_LIBRARIES for folder in self._in_home(name)]
        if _XRT.is_dir():
            libraries.insert(0, _XRT / "lib")  # the driver's own, before any bundled copy
            variables.setdefault("XILINX_XRT", str(_XRT))
        for name, folders in (("LD_LIBRARY_PATH", libraries), ("PATH", [self.python.parent])):
            entries = [*map(str, folders), variables.get(name)]
            variables[name] = os.pathsep.join(filter(None, entries))
        variables.setdefault("ORT_DISABLE_TELEMETRY", "1")
        variables["EPKIT_ALIAS"] = "0"  # under `epkit exec` too, it needs the real onnxruntime
        return variables | {"XLNX_ONNX_EP_REPORT_FILE": REPORT_NAME}

    def phoenix_xclbin(self) -> Path:
        pattern = "voe*/xclbins/phoenix/4x4.xclbin"
        found = [*self._in_home(pattern), *self._in_packages(pattern)]
        if not found:
            raise ProviderUnavailable(
                "this NPU needs phoenix/4x4.xclbin, which the installation lacks",
                "Give its path in the option 'xclbin'",
            )
        return found[0]

    def _in_packages(self, pattern: str) -> list[Path]:
        return self._in_home(f"lib/python3*/site-packages/{pattern}")

    def _in_home(self, pattern: str) -> list[Path]:
        return sorted(self.python.parents[1].glob(pattern))
