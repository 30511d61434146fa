"""Choosing a session's providers by the kind of device, or by the user's own function."""

import enum
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from epkit.providers.ep_devices import OrtEpDevice, get_ep_devices, request_for
from epkit.providers.registry import registry
from epkit.providers.selection import Request, default_requests
from epkit_api import DeviceType, InvalidArgument, ModelMetadata

MAX_SELECTIONS = 8


class OrtExecutionProviderDevicePolicy(enum.IntEnum):
    DEFAULT = 0
    PREFER_CPU = 1
    PREFER_NPU = 2
    PREFER_GPU = 3
    MAX_PERFORMANCE = 4
    MAX_EFFICIENCY = 5
    MIN_OVERALL_POWER = 6


Policy: TypeAlias = OrtExecutionProviderDevicePolicy
Delegate: TypeAlias = Callable[
    [Sequence[OrtEpDevice], Mapping[str, str], Mapping[str, str], int], Sequence[OrtEpDevice]
]
"""Chooses from the devices, given the model's and the runtime's metadata and the most to choose."""

_PREFERENCES = {
    Policy.PREFER_CPU: [DeviceType.CPU],
    Policy.PREFER_NPU: [DeviceType.NPU],
    Policy.PREFER_GPU: [DeviceType.GPU],
    Policy.MAX_PERFORMANCE: [DeviceType.GPU, DeviceType.NPU],
    Policy.MAX_EFFICIENCY: [DeviceType.NPU],
    Policy.MIN_OVERALL_POWER: [DeviceType.NPU],
}


def requests_by_policy(policy: Policy | Delegate, model: ModelMetadata) -> list[Request]:
    if callable(policy):
        return _delegated(policy, model)
    if policy is Policy.DEFAULT:
        return default_requests()
    fallback = Request(registry().fallback)
    for kind in _PREFERENCES[policy]:
        # A simulator shows as a CPU device, and is not what one who prefers the CPU means.
        suited = [
            device
            for device in get_ep_devices()
            if device.device.type is kind
            and not device.entry.is_fallback
            and (kind is not DeviceType.CPU or device.offer.automatic)
        ]
        if suited:
            return [request_for([min(suited, key=_rank)], {}), fallback]
    return [fallback]


def _rank(device: OrtEpDevice) -> tuple[bool, bool]:
    """Full precision first, and then the hardware's own vendor."""
    return not device.offer.automatic, device.ep_vendor.lower() != device.device.vendor.lower()


def _delegated(delegate: Delegate, model: ModelMetadata) -> list[Request]:
    fields = {k: str(v) for k, v in vars(model).items() if k != "custom_metadata_map"}
    metadata = {**fields, **model.custom_metadata_map}
    chosen = delegate(get_ep_devices(), metadata, {}, MAX_SELECTIONS)
    if (
        not isinstance(chosen, list | tuple)
        or not 0 < len(chosen) <= MAX_SELECTIONS
        or not all(isinstance(device, OrtEpDevice) for device in chosen)
    ):
        raise InvalidArgument(
            f"the selection delegate must return 1 to {MAX_SELECTIONS} devices, got {chosen!r}"
        )
    names = dict.fromkeys(device.ep_name for device in chosen)
    return [request_for([d for d in chosen if d.ep_name == name], {}) for name in names]
