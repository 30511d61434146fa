"""Puts what `build_native.py` makes into the wheel."""

import runpy
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class NativeParts(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root).resolve()
        made = runpy.run_path(str(root / "build_native.py"))["build"]()
        build_data["artifacts"] += [f"/{path.relative_to(root)}" for path in made]
        build_data["pure_python"] = False
        # Nothing links to Python, so one wheel serves every version of it.
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data["tag"] = f"py3-none-{platform}"
