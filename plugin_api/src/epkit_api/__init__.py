"""What epkit and its providers share. A provider needs little beyond the names here."""

from epkit_api import storing as storing  # first, since it notes the time
from epkit_api.contract.capability import Capability
from epkit_api.contract.devices import DeviceType, HardwareDevice, ProviderDevice, Rates
from epkit_api.contract.foreign import ForeignForm, ModelFiles, is_context
from epkit_api.contract.memory import (
    HOST,
    Allocator,
    DataTransfer,
    DeviceTensor,
    Event,
    MemoryInfo,
    Stream,
    Tensor,
    stays_on_host,
)
from epkit_api.contract.options import Option, parse_options, suggestion
from epkit_api.contract.profiling import MAX_EVENTS, ProfileEvent, Profiler
from epkit_api.contract.provider import (
    API_VERSION,
    Compatibility,
    FallbackFactory,
    Provider,
    ProviderConfig,
    ProviderFactory,
    RestoringProvider,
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
    "MAX_EVENTS",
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
    "ForeignForm",
    "Graph",
    "HardwareDevice",
    "InvalidArgument",
    "InvalidModel",
    "MemoryInfo",
    "ModelFiles",
    "ModelMetadata",
    "Node",
    "Option",
    "OutOfMemory",
    "ProfileEvent",
    "Profiler",
    "Program",
    "Provider",
    "ProviderConfig",
    "ProviderDevice",
    "ProviderError",
    "ProviderFactory",
    "ProviderUnavailable",
    "Rates",
    "RestoringProvider",
    "RunContext",
    "RunError",
    "SavingProvider",
    "Stream",
    "Tensor",
    "TensorType",
    "Unsupported",
    "Value",
    "hookimpl",
    "is_context",
    "parse_options",
    "stays_on_host",
    "suggestion",
]
