"""ONNX's protobuf messages, without the rest of the onnx package, which is slow to import."""

import importlib
import importlib.util
import sys
from importlib.machinery import PathFinder
from types import ModuleType
from typing import TYPE_CHECKING

_GENERATED = "onnx.onnx_ml_pb2"


def _generated_module() -> ModuleType:
    """It needs only protobuf, which gives the same classes to a later `import onnx`."""
    package = None if "onnx" in sys.modules else importlib.util.find_spec("onnx")
    spec = package and PathFinder.find_spec(_GENERATED, package.submodule_search_locations)
    if spec is None or spec.loader is None:
        return importlib.import_module(_GENERATED)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if TYPE_CHECKING:
    from onnx import onnx_ml_pb2 as pb
else:
    pb = _generated_module()

__all__ = ["pb"]
