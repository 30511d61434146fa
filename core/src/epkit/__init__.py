"""epkit: an ONNX runtime in which all hardware is a plugin."""

from epkit.compiled.model_compiler import (
    ModelCompiler,
    OrtCompileApiFlags,
    get_compatibility_info_from_model,
    get_model_compatibility,
)
from epkit.planning.placement import NodePlacement, Placement
from epkit.providers.registry import register_execution_provider, unregister_execution_provider
from epkit.providers.selection import get_available_providers
from epkit.session.interface import NodeArg
from epkit.session.options import GraphOptimizationLevel, RunOptions, SessionOptions
from epkit.session.session import InferenceSession
from epkit_api import (
    Cancelled,
    Compatibility,
    EpkitError,
    InvalidArgument,
    InvalidModel,
    ModelMetadata,
    ProviderError,
    ProviderUnavailable,
    RunError,
    TensorType,
    Unsupported,
)
from epkit_api.toolkit.custom_operators import custom_operator

__version__ = "0.1.0"

__all__ = [
    "Cancelled",
    "Compatibility",
    "EpkitError",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InvalidArgument",
    "InvalidModel",
    "ModelCompiler",
    "ModelMetadata",
    "NodeArg",
    "NodePlacement",
    "OrtCompileApiFlags",
    "Placement",
    "ProviderError",
    "ProviderUnavailable",
    "RunError",
    "RunOptions",
    "SessionOptions",
    "TensorType",
    "Unsupported",
    "custom_operator",
    "get_available_providers",
    "get_compatibility_info_from_model",
    "get_model_compatibility",
    "register_execution_provider",
    "unregister_execution_provider",
]
