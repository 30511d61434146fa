"""What saved bytes depend on, and how well they suit a card."""

import re
from collections.abc import Sequence

from epkit_api import Compatibility, ProviderDevice
from epkit_api.lowering.plan import FORMAT
from epkit_cuda import headers
from epkit_cuda.options import capability_of

_CUDA = 13


def describe(capability: int, nvrtc_version: str) -> str:
    return f"format={FORMAT};arch=sm_{capability};nvrtc={nvrtc_version};kernels={headers.digest()}"


def runs_on(compiled: int, card: int) -> bool:
    """A cubin runs on later cards of its own generation."""
    return compiled // 10 == card // 10 and compiled <= card


def grade(info: str, devices: Sequence[ProviderDevice]) -> Compatibility:
    """For the best of the devices. The bytes hold their kernels, so the digest does not count."""
    if not devices:
        return Compatibility.EP_NOT_APPLICABLE
    match = re.match(rf"format=[1-{FORMAT}];arch=(sm_[0-9]{{2,3}});nvrtc={_CUDA}\.", info)
    cards = [capability_of(device.metadata["arch"]) for device in devices]
    if not match or not any(runs_on(capability_of(match[1]), card) for card in cards):
        return Compatibility.EP_UNSUPPORTED
    if capability_of(match[1]) in cards:
        return Compatibility.EP_SUPPORTED_OPTIMAL
    return Compatibility.EP_SUPPORTED_PREFER_RECOMPILATION
