"""`epkit exec` puts this folder on PYTHONPATH, so the program and its Python children run this.

epkit is imported only once onnxruntime is asked for: a program may set up numpy first.
"""

from __future__ import annotations  # another environment may have an older Python

import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path


class _OnFirstImport:
    def find_spec(self, fullname: str, path: object, target: object = None) -> ModuleSpec | None:
        if fullname not in ("onnxruntime", "onnxruntime_genai"):
            return None
        if importlib.util.find_spec("epkit") is None:
            sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
            print(f"{sys.executable} has no epkit, and keeps its own {fullname}", file=sys.stderr)
            return None
        import epkit

        epkit.alias_onnxruntime()
        return importlib.util.find_spec(fullname)


def _run_the_hidden_sitecustomize() -> None:
    others = [folder for folder in sys.path if Path(folder) != Path(__file__).parent]
    spec = PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if os.environ.get("EPKIT_ALIAS") != "0":
    sys.meta_path.insert(0, _OnFirstImport())
_run_the_hidden_sitecustomize()
