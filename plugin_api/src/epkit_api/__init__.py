"""What epkit and its providers share. A provider needs little beyond the names here."""

from epkit_api.contract.capability import Capability
from epkit_api.contract.devices import DeviceType, HardwareDevice, ProviderDevice
from epkit_api.contract.options import Option
from epkit_api.contract.provider import (
    API_VERSION,
    FallbackFactory,
    Provider,
    ProviderConfig,
    ProviderFactory,
)
from epkit_api.contract.run import CancelFlag, Program, RunContext
from epkit_api.errors import (
    Cancelled,
    EpkitError,
    InvalidArgument,
    InvalidModel,
    ProviderError,
    ProviderUnavailable,
    RunError,
    Unsupported,
)
from epkit_api.graph import Array, Constant, Graph, ModelMetadata, Node, TensorType, Value
from epkit_api.plugins import hookimpl

__all__ = [
    "API_VERSION",
    "Array",
    "CancelFlag",
    "Cancelled",
    "Capability",
    "Constant",
    "DeviceType",
    "EpkitError",
    "FallbackFactory",
    "Graph",
    "HardwareDevice",
    "InvalidArgument",
    "InvalidModel",
    "ModelMetadata",
    "Node",
    "Option",
    "Program",
    "Provider",
    "ProviderConfig",
    "ProviderDevice",
    "ProviderError",
    "ProviderFactory",
    "ProviderUnavailable",
    "RunContext",
    "RunError",
    "TensorType",
    "Unsupported",
    "Value",
    "hookimpl",
]
