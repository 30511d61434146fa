"""Puts what a package's `build_native.py` makes into its wheel."""

import runpy
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class NativeParts(BuildHookInterface[Any]):
    def dependencies(self) -> list[str]:
        toolchain = self._script()["toolchain"]
        return [toolchain.ZIG] if toolchain.chosen().is_zig else []

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        script, is_editable = self._script(), version == "editable"
        made: dict[Path, str] = script["build"](only_for_this_machine=is_editable)
        if not is_editable:
            build_data["force_include"].update({str(path): name for path, name in made.items()})
        build_data["pure_python"] = False
        # Nothing links to Python, so one wheel serves every version of it.
        build_data["tag"] = f"py3-none-{script['toolchain'].chosen().target.tag}"

    def _script(self) -> dict[str, Any]:
        return runpy.run_path(str(Path(self.root, "build_native.py")))
