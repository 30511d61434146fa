"""epkit: an ONNX runtime in which all hardware is a plugin."""

from epkit.planning.placement import NodePlacement, Placement
from epkit.providers.registry import register_execution_provider, unregister_execution_provider
from epkit.providers.selection import get_available_providers
from epkit.session.interface import NodeArg
from epkit.session.options import GraphOptimizationLevel, RunOptions, SessionOptions
from epkit.session.session import InferenceSession
from epkit_api import (
    Cancelled,
    EpkitError,
    InvalidArgument,
    InvalidModel,
    ModelMetadata,
    ProviderError,
    ProviderUnavailable,
    RunError,
    Unsupported,
)

__version__ = "0.1.0"

__all__ = [
    "Cancelled",
    "EpkitError",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InvalidArgument",
    "InvalidModel",
    "ModelMetadata",
    "NodeArg",
    "NodePlacement",
    "Placement",
    "ProviderError",
    "ProviderUnavailable",
    "RunError",
    "RunOptions",
    "SessionOptions",
    "Unsupported",
    "get_available_providers",
    "register_execution_provider",
    "unregister_execution_provider",
]
