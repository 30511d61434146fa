"""ONNX Runtime's functions that describe or set up the whole process."""

import operator
import platform
from typing import SupportsIndex

from epkit.providers.registry import registry
from epkit.providers.selection import default_requests
from epkit.version import __version__
from epkit_api import DeviceType, InvalidArgument
from epkit_api.errors import WrongType


class _Settings:
    seed: int | None = None
    shared_threads: int = 0


settings = _Settings()
"""What sessions read when they are made."""


def set_seed(seed: int) -> None:
    """Make the random operators of later sessions repeatable, where they have no seed."""
    settings.seed = operator.index(seed)


def set_global_thread_pool_sizes(
    intra_op_num_threads: int = 0, inter_op_num_threads: int = 0
) -> None:
    """Cap the threads of later sessions whose `use_per_session_threads` is off."""
    check_threads(intra_op_num_threads)
    settings.shared_threads = intra_op_num_threads


def check_threads(count: object) -> None:
    if not isinstance(count, SupportsIndex):
        raise WrongType(f"intra_op_num_threads is {count!r}, expected an integer")
    if operator.index(count) < 0:
        raise InvalidArgument(f"intra_op_num_threads is {count}, expected 0 or more")


def get_all_providers() -> list[str]:
    """Every installed provider, usable or not. The fallback is last."""
    return [entry.name for entry in sorted(registry().entries, key=lambda e: e.is_fallback)]


def get_device() -> str:
    """`GPU` if a session that names no provider gets one, or else `CPU`."""
    kinds = {d.hardware.type for r in default_requests() for d in r.entry.devices if d.automatic}
    return "GPU" if DeviceType.GPU in kinds else "CPU"


def get_version_string() -> str:
    return __version__


def get_build_info() -> str:
    factories = [entry.factory for entry in registry().entries if entry.factory]
    parts = [f"{factory.name} {factory.version}" for factory in factories]
    return ", ".join([f"epkit {get_version_string()}", *parts])


def print_debug_info() -> None:
    print(get_build_info())
    print(f"Python {platform.python_version()} on {platform.platform()}")
    for entry in registry().entries:
        print(f"{entry.name}: {entry.problem or 'usable'}")


def has_collective_ops() -> bool:
    return False


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """Changes nothing: each provider finds its own libraries."""


def disable_telemetry_events() -> None:
    """Changes nothing: there is no telemetry."""


def enable_telemetry_events() -> None:
    """Changes nothing: there is no telemetry."""
