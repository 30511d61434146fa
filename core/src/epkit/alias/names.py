"""What each module of `onnxruntime` holds here, with the private names that libraries reach for."""

import functools
import importlib
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NoReturn

import numpy as np

import epkit
from epkit import InferenceSession
from epkit.alias import block_quantizers, errors
from epkit_api.graph import dtype_from_onnx

API_VERSION = "1.32.0"
"""The release of ONNX Runtime that epkit follows. Libraries compare it with their needs."""

GENAI_VERSION = "0.18.0"
"""Likewise, of onnxruntime-genai."""

_BUILD = {"__version__": API_VERSION, "package_name": "onnxruntime"}
_NATIVE_ONLY = (
    "get_all_operator_schema",
    "get_all_opkernel_def",
    "pack_fp4_weights_for_cuda_moe_gemm",
    "quantize_matmul_bnb4",
    "quantize_qdq_matmul_2bits",
)
_SESSION_CLASSES = ("InferenceSession", "IOBinding", "OrtValue", "RunOptions", "SessionOptions")
_CLASSES_THAT_RAISE = (*_SESSION_CLASSES, "ModelCompiler", "OrtArenaCfg", "OrtMemoryInfo")


class TypeHelper:
    """From the types that `get_inputs` and `get_outputs` spell out to those of array libraries."""

    @staticmethod
    def ort_type_to_onnx_type(ort_type: str) -> int:
        from onnx import TensorProto

        element = ort_type.removeprefix("tensor(").removesuffix(")")
        return TensorProto.DataType.Value(element.upper())

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> type[np.generic]:
        return dtype_from_onnx(TypeHelper.ort_type_to_onnx_type(ort_type)).type

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> object:
        name = np.dtype(TypeHelper.ort_type_to_numpy_type(ort_type)).name
        return getattr(importlib.import_module("torch"), name)

    @staticmethod
    def get_io_numpy_type_map(session: InferenceSession) -> dict[str, type[np.generic]]:
        arguments = session.get_inputs() + session.get_outputs()
        return {arg.name: TypeHelper.ort_type_to_numpy_type(arg.type) for arg in arguments}


@functools.cache
def _fetch(name: str) -> object:
    if name not in epkit.__all__:
        raise AttributeError(f"epkit stands in for onnxruntime here, and has no '{name}'")
    found = getattr(epkit, name)
    if inspect.isfunction(found):
        found = errors.translating(found)
        found.__module__ = "onnxruntime"  # where pickle will look for it
    elif name in _CLASSES_THAT_RAISE:
        errors.translate_methods(found)
    return found


def _public() -> dict[str, object]:
    """All that epkit exports, each name fetched when it is asked for."""
    return {"__all__": epkit.__all__, "__getattr__": _fetch, "__dir__": epkit.__all__.copy}


def _refuse(name: str, *_: object) -> NoReturn:
    raise epkit.Unsupported(
        f"{name} is in ONNX Runtime's native library, which the alias does not load. "
        "Run this step without the alias; epkit loads what it writes"
    )


def _native() -> dict[str, object]:
    refused = {name: functools.partial(_refuse, name) for name in _NATIVE_ONLY}
    return {**_public(), **errors.CLASSES, **block_quantizers.FUNCTIONS, **refused}


def _root() -> dict[str, object]:
    return _public() | _BUILD | {"capi": importlib.import_module("onnxruntime.capi")}


def _capi() -> dict[str, object]:
    """Handlers name the errors by their full path, with no import but `onnxruntime`."""
    names = ("onnxruntime_pybind11_state", "_pybind_state")
    return {name: importlib.import_module(f"onnxruntime.capi.{name}") for name in names}


def _genai() -> dict[str, object]:
    from epkit.alias import genai

    return genai.names() | {"__version__": GENAI_VERSION}


MODULES: Mapping[str, Callable[[], Mapping[str, object]]] = {
    "onnxruntime": _root,
    "onnxruntime.capi": _capi,
    "onnxruntime.capi._pybind_state": _native,
    "onnxruntime.capi.build_and_package_info": lambda: _BUILD,
    "onnxruntime.capi.onnxruntime_inference_collection": _public,
    "onnxruntime.capi.onnxruntime_pybind11_state": _native,
    "onnxruntime.transformers": dict,
    "onnxruntime.transformers.io_binding_helper": lambda: {"TypeHelper": TypeHelper},
    "onnxruntime_genai": _genai,
    "onnxruntime_genai.onnxruntime_genai": _genai,
}


class _Derived:
    """As a property, but a subclass may store its own attribute under the same name."""

    def __init__(self, derive: Callable[[InferenceSession], object]) -> None:
        self._derive = derive

    def __get__(self, session: InferenceSession | None, owner: type | None = None) -> object:
        return self if session is None else self._derive(session)


def _model_path(session: InferenceSession) -> str | None:
    model = session._source.model
    return str(model) if isinstance(model, Path) else None


def _model_bytes(session: InferenceSession) -> bytes | None:
    model = session._source.model
    return None if isinstance(model, Path) else model.tobytes()


@functools.cache
def adapt_classes() -> None:
    """The classes themselves change, so that libraries accept sessions made through `epkit`."""
    for name in _SESSION_CLASSES:
        _fetch(name)
    derivations: dict[str, Callable[[InferenceSession], object]] = {
        "_inputs_meta": InferenceSession.get_inputs,
        "_model_bytes": _model_bytes,
        "_model_meta": InferenceSession.get_modelmeta,
        "_model_path": _model_path,
        "_outputs_meta": InferenceSession.get_outputs,
        "_provider_options": InferenceSession.get_provider_options,
        "_providers": InferenceSession.get_providers,
        "_sess_options": InferenceSession.get_session_options,
    }
    for name, derive in derivations.items():
        setattr(InferenceSession, name, _Derived(derive))
