"""How fast a card is, from its attributes or from its architecture alone."""

from typing import NamedTuple

from epkit_api import Rates
from epkit_cuda.nvidia.inventory import Size


class _Architecture(NamedTuple):
    """The operations of one multiprocessor in a cycle, and the size of a common card."""

    float32: int
    float16: int
    """On tensor cores, with sums in float32."""
    float64: int
    common: Size


_ARCHITECTURES = {
    75: _Architecture(128, 512, 4, Size(40, 1590_000, 5001_000, 256)),  # T4
    80: _Architecture(128, 2048, 64, Size(108, 1410_000, 1215_000, 5120)),  # A100
    86: _Architecture(256, 512, 4, Size(72, 1695_000, 6251_000, 384)),  # A10
    89: _Architecture(256, 512, 4, Size(58, 2040_000, 6251_000, 192)),  # L4
    90: _Architecture(256, 4096, 128, Size(132, 1980_000, 2619_000, 5120)),  # H100
    100: _Architecture(256, 8192, 128, Size(148, 1965_000, 3996_000, 7680)),  # B200
    110: _Architecture(256, 512, 4, Size(48, 2510_000, 14001_000, 192)),  # RTX 5070
}

# The shares of the peaks that whole models reach.
_ARITHMETIC, _MEMORY = 0.4, 0.6


def rates_of(capability: int, size: Size | None = None) -> Rates:
    """An architecture that is not listed counts as the one before it."""
    listed = max((each for each in _ARCHITECTURES if each <= capability), default=75)
    kind = _ARCHITECTURES[listed]
    size = size if size and all(size) else kind.common
    cycles = _ARITHMETIC * size.multiprocessors * size.clock_khz * 1e3
    return Rates(
        float32=cycles * kind.float32,
        float16=cycles * kind.float16,
        float64=cycles * kind.float64,
        memory=_MEMORY * 2 * size.memory_clock_khz * 1e3 * size.bus_bits / 8,
        launch=3.5e-6,  # the least that a kernel takes in a replayed graph
        # These are mostly the host's time, in Python and in the driver.
        call=1.5e-4,
        copy=4e-5,
        copy_speed=1e10,  # from pageable memory
        wait=3e-5,
    )
