"""Arenas that sessions share."""

from collections.abc import Mapping

from epkit.providers.device_memory import shared_arenas
from epkit.providers.memory_info import OrtMemoryInfo
from epkit.providers.registry import registry
from epkit_api import InvalidArgument
from epkit_api.contract.options import parse_options, suggestion
from epkit_api.toolkit.arena import Arena

_SETTINGS = (
    "max_mem",
    "arena_extend_strategy",
    "initial_chunk_size_bytes",
    "max_dead_bytes_per_chunk",
    "initial_growth_chunk_size_bytes",
    "max_power_of_two_extend_bytes",
)


class OrtArenaCfg:
    """Takes a dict, or its first four settings in order. 0 or less leaves a size to the arena.

    `max_mem` and `initial_chunk_size_bytes` apply. The others tune a way of growing that this
    arena does not have.
    """

    max_mem = 0
    arena_extend_strategy = -1
    initial_chunk_size_bytes = -1
    max_dead_bytes_per_chunk = -1
    initial_growth_chunk_size_bytes = -1
    max_power_of_two_extend_bytes = -1

    def __init__(self, first: Mapping[str, int] | int = 0, /, *rest: int) -> None:
        given = (
            first
            if isinstance(first, Mapping)
            else dict(zip(_SETTINGS, (first, *rest), strict=False))
        )
        for name, value in given.items():
            if name not in _SETTINGS:
                hint = suggestion(name, _SETTINGS)
                raise InvalidArgument(f"an arena has no setting '{name}'. {hint}")
            setattr(self, name, int(value))


def create_and_register_allocator(
    mem_info: OrtMemoryInfo, arena_cfg: OrtArenaCfg | None = None
) -> None:
    """Make the arena that later sessions with `session.use_env_allocators` take for this memory.

    Host memory comes from the C library, which all sessions share as it is.
    """
    if mem_info.device_mem_type:
        raise InvalidArgument("sessions allocate no pinned memory, so there is none to share")
    config = arena_cfg or OrtArenaCfg()
    if memory := mem_info.find():
        shared_arenas[memory.info] = Arena(
            memory.allocator,
            limit=max(0, config.max_mem),
            least_region=max(0, config.initial_chunk_size_bytes),
        )


def create_and_register_allocator_v2(
    provider_type: str,
    mem_info: OrtMemoryInfo,
    provider_options: Mapping[str, str],
    arena_cfg: OrtArenaCfg | None = None,
) -> None:
    """The same, after a check that the provider has this memory and these options."""
    entry = registry().find(provider_type)
    if entry.problem:
        raise entry.problem
    assert entry.factory
    parse_options(entry.factory.options, provider_options, entry.factory.short_name)
    memory = mem_info.find()
    if memory and all(device.memory != memory.info for device in entry.devices):
        raise InvalidArgument(f"{entry.name} has no memory '{mem_info.name}'")
    create_and_register_allocator(mem_info, arena_cfg)
