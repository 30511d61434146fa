"""The import hook, which makes the modules of `onnxruntime` with no file behind them."""

import importlib.abc
import importlib.metadata
import os
from collections.abc import Iterable, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from epkit.alias.names import API_VERSION, MODULES, add_private_attributes

_Context = importlib.metadata.DistributionFinder.Context
_ANY_NAME = _Context()


class _Finder(importlib.metadata.DistributionFinder, importlib.abc.Loader):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname not in MODULES:
            return None
        # A package with no folder, so that no part of an installed onnxruntime is found under it.
        return ModuleSpec(fullname, self, origin="epkit", is_package=True)

    def exec_module(self, module: ModuleType) -> None:
        add_private_attributes()
        vars(module).update(MODULES[module.__name__]())

    def find_distributions(
        self, context: _Context = _ANY_NAME
    ) -> Iterable[importlib.metadata.Distribution]:
        """Some libraries ask for the distribution's version before they import."""
        return [_Distribution()] if context.name == "onnxruntime" else []


class _Distribution(importlib.metadata.Distribution):
    def read_text(self, filename: str) -> str | None:
        fields = f"Metadata-Version: 2.1\nName: onnxruntime\nVersion: {API_VERSION}\n"
        return fields if filename == "METADATA" else None

    def locate_file(self, path: str | os.PathLike[str]) -> Path:
        return Path(__file__).parent / path


FINDER = _Finder()
