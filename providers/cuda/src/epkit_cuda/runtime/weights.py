"""Putting a bundle's weights on the card, where programs share them."""

from collections.abc import Sequence
from functools import partial

from epkit_api import Constant, DeviceTensor
from epkit_api.toolkit.sharing import shared
from epkit_cuda.parallel import in_parallel
from epkit_cuda.runtime.device import Device
from epkit_cuda.runtime.memory import DeviceAllocator, copy

_BYTES_PER_THREAD = 1 << 23
_MOST_THREADS = 4  # each holds one weight on the host


def uploaded(device: Device, weights: Sequence[Constant], threads: int) -> list[DeviceTensor]:
    """While one is copied, others are read. `threads` is the session's limit, or 0."""
    worth = sum(weight.size * weight.dtype.itemsize for weight in weights) // _BYTES_PER_THREAD
    return in_parallel(
        lambda weight: shared((device, weight.key), partial(_upload, device, weight)),
        weights,
        min(worth, threads or _MOST_THREADS, _MOST_THREADS),
    )


def _upload(device: Device, weight: Constant) -> DeviceTensor:
    tensor = DeviceAllocator(device).empty(weight.shape, weight.dtype)
    if tensor.size:
        copy(device, DeviceTensor.of(weight.read()), tensor, None)
    return tensor
