"""epkit: an ONNX runtime in which all hardware is a plugin."""

import importlib
from typing import TYPE_CHECKING, Any

from epkit.alias import alias_onnxruntime
from epkit.memory.allocators import (
    OrtArenaCfg,
    create_and_register_allocator,
    create_and_register_allocator_v2,
)
from epkit.memory.value import OrtValue, copy_tensors
from epkit.providers.ep_devices import (
    OrtEpDevice,
    OrtSyncStream,
    get_ep_devices,
    get_model_compatibility_for_ep_devices,
)
from epkit.providers.libraries import (
    register_execution_provider_library,
    unregister_execution_provider_library,
)
from epkit.providers.memory_info import (
    OrtAllocatorType,
    OrtDeviceMemoryType,
    OrtMemoryInfo,
    OrtMemoryInfoDeviceType,
    OrtMemType,
)
from epkit.providers.policies import OrtExecutionProviderDevicePolicy
from epkit.providers.registry import register_execution_provider, unregister_execution_provider
from epkit.providers.selection import get_available_providers
from epkit.session.binding import IOBinding
from epkit.session.interface import NodeArg
from epkit.session.log import (
    set_default_logger_callback,
    set_default_logger_severity,
    set_default_logger_verbosity,
)
from epkit.session.options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from epkit.session.process import (
    disable_telemetry_events,
    enable_telemetry_events,
    get_all_providers,
    get_build_info,
    get_device,
    get_version_string,
    has_collective_ops,
    preload_dlls,
    print_debug_info,
    set_global_thread_pool_sizes,
    set_seed,
)
from epkit.session.session import InferenceSession
from epkit.version import __version__ as __version__
from epkit_api import (
    Cancelled,
    Compatibility,
    DeviceType,
    EpkitError,
    HardwareDevice,
    InvalidArgument,
    InvalidModel,
    ModelMetadata,
    OutOfMemory,
    ProviderError,
    ProviderUnavailable,
    RunError,
    TensorType,
    Unsupported,
)

if TYPE_CHECKING:
    from epkit.memory.device import OrtDevice, OrtDeviceVendorId
    from epkit.planning.estimate import Estimate
    from epkit.planning.placement import (
        NodePlacement,
        OrtEpAssignedNode,
        OrtEpAssignedSubgraph,
        Placement,
    )
    from epkit.session.model_compiler import (
        ModelCompiler,
        OrtCompileApiFlags,
        get_compatibility_info_from_model,
        get_model_compatibility,
    )
    from epkit_api.toolkit.custom_operators import custom_operator
else:

    def __getattr__(name: str) -> Any:
        """Running a model needs none of these modules, so they load on first use."""
        if name == "custom_operator":
            return importlib.import_module("epkit_api.toolkit.custom_operators").custom_operator
        late = ("session.model_compiler", "memory.device", "planning.placement")
        for module in late if name in __all__ else ():
            if hasattr(loaded := importlib.import_module(f"epkit.{module}"), name):
                return getattr(loaded, name)
        raise AttributeError(f"module 'epkit' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


OrtCompiledModelCompatibility = Compatibility
SessionIOBinding = IOBinding
OrtHardwareDevice = HardwareDevice
OrtHardwareDeviceType = DeviceType

__all__ = [
    "Cancelled",
    "Compatibility",
    "EpkitError",
    "Estimate",
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InvalidArgument",
    "InvalidModel",
    "ModelCompiler",
    "ModelMetadata",
    "NodeArg",
    "NodePlacement",
    "OrtAllocatorType",
    "OrtArenaCfg",
    "OrtCompileApiFlags",
    "OrtCompiledModelCompatibility",
    "OrtDevice",
    "OrtDeviceMemoryType",
    "OrtDeviceVendorId",
    "OrtEpAssignedNode",
    "OrtEpAssignedSubgraph",
    "OrtEpDevice",
    "OrtExecutionProviderDevicePolicy",
    "OrtHardwareDevice",
    "OrtHardwareDeviceType",
    "OrtMemType",
    "OrtMemoryInfo",
    "OrtMemoryInfoDeviceType",
    "OrtSyncStream",
    "OrtValue",
    "OutOfMemory",
    "Placement",
    "ProviderError",
    "ProviderUnavailable",
    "RunError",
    "RunOptions",
    "SessionIOBinding",
    "SessionOptions",
    "TensorType",
    "Unsupported",
    "alias_onnxruntime",
    "copy_tensors",
    "create_and_register_allocator",
    "create_and_register_allocator_v2",
    "custom_operator",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_compatibility_info_from_model",
    "get_device",
    "get_ep_devices",
    "get_model_compatibility",
    "get_model_compatibility_for_ep_devices",
    "get_version_string",
    "has_collective_ops",
    "preload_dlls",
    "print_debug_info",
    "register_execution_provider",
    "register_execution_provider_library",
    "set_default_logger_callback",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
    "unregister_execution_provider",
    "unregister_execution_provider_library",
]
