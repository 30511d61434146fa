"""The import hook, which makes the modules of `onnxruntime` or finds the real package's tools."""

import importlib.abc
import importlib.metadata
import importlib.util
import os
from collections.abc import Iterable, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from epkit.alias import installed
from epkit.alias.names import API_VERSION, GENAI_VERSION, MODULES, adapt_classes

_Context = importlib.metadata.DistributionFinder.Context
_ANY_NAME = _Context()
_VERSIONS = {"onnxruntime": API_VERSION, "onnxruntime-genai": GENAI_VERSION}


class _Finder(importlib.metadata.DistributionFinder, importlib.abc.Loader):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        # A package with no folder, so that an installed native library is not found under it.
        ours = ModuleSpec(fullname, self, origin="epkit", is_package=True)
        package, _, inner = fullname.partition(".")
        tool = inner.partition(".")[0]
        if package == "onnxruntime_genai" and fullname not in MODULES:
            raise installed.outside_the_alias(fullname)
        if package != "onnxruntime" or tool not in installed.TOOLS:
            return ours if fullname in MODULES else None
        real = installed.find_tool(tool)
        if real and inner == tool:
            return real
        # The real io_binding_helper imports torch, and ours serves those who have none.
        if fullname in MODULES and not (real and importlib.util.find_spec("torch")):
            return ours
        if real is None:
            raise installed.missing(fullname)
        return None  # Python finds it in the tool's folder

    def exec_module(self, module: ModuleType) -> None:
        adapt_classes()
        vars(module).update(MODULES[module.__name__]())

    def find_distributions(
        self, context: _Context = _ANY_NAME
    ) -> Iterable[importlib.metadata.Distribution]:
        """Some libraries ask for the distribution's version before they import."""
        name = (context.name or "").replace("_", "-")
        return [_Distribution(name)] if name in _VERSIONS else []


class _Distribution(importlib.metadata.Distribution):
    def __init__(self, name: str) -> None:
        self._name = name

    def read_text(self, filename: str) -> str | None:
        fields = f"Metadata-Version: 2.1\nName: {self._name}\nVersion: {_VERSIONS[self._name]}\n"
        return fields if filename == "METADATA" else None

    def locate_file(self, path: str | os.PathLike[str]) -> Path:
        return Path(__file__).parent / path


FINDER = _Finder()
