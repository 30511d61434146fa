"""What epkit and its providers share. A provider needs little beyond the names here."""

from epkit_api.contract.capability import Capability
from epkit_api.contract.devices import DeviceType, HardwareDevice, ProviderDevice, Rates
from epkit_api.contract.memory import (
    HOST,
    Allocator,
    DataTransfer,
    DeviceTensor,
    Event,
    MemoryInfo,
    Stream,
)
from epkit_api.contract.options import Option
from epkit_api.contract.profiling import ProfileEvent
from epkit_api.contract.provider import (
    API_VERSION,
    Compatibility,
    FallbackFactory,
    Provider,
    ProviderConfig,
    ProviderFactory,
    SavingProvider,
)
from epkit_api.contract.run import CancelFlag, Program, RunContext
from epkit_api.errors import (
    Cancelled,
    EpkitError,
    InvalidArgument,
    InvalidModel,
    OutOfMemory,
    ProviderError,
    ProviderUnavailable,
    RunError,
    Unsupported,
)
from epkit_api.graph import Array, Constant, Graph, ModelMetadata, Node, TensorType, Value
from epkit_api.plugins import hookimpl

__all__ = [
    "API_VERSION",
    "HOST",
    "Allocator",
    "Array",
    "CancelFlag",
    "Cancelled",
    "Capability",
    "Compatibility",
    "Constant",
    "DataTransfer",
    "DeviceTensor",
    "DeviceType",
    "EpkitError",
    "Event",
    "FallbackFactory",
    "Graph",
    "HardwareDevice",
    "InvalidArgument",
    "InvalidModel",
    "MemoryInfo",
    "ModelMetadata",
    "Node",
    "Option",
    "OutOfMemory",
    "ProfileEvent",
    "Program",
    "Provider",
    "ProviderConfig",
    "ProviderDevice",
    "ProviderError",
    "ProviderFactory",
    "ProviderUnavailable",
    "Rates",
    "RunContext",
    "RunError",
    "SavingProvider",
    "Stream",
    "TensorType",
    "Unsupported",
    "Value",
    "hookimpl",
]
