"""How fast the provider is, from its build and its threads alone. Nothing is timed.

The figures are those of a fast processor: a device should get only what it surely does better.
"""

from epkit_api import Rates

_LANE_OPERATIONS = 1.4e10  # a second, in whole models: two fused multiply-adds a cycle at 3.3 GHz
_CORE_BYTES = 3e10  # a second. Most of what a model reads is in the caches
_NUMPY_SLOWDOWN = 4


def rates_of(*, lanes: int, threads: int, has_dot_product: bool, native: bool = True) -> Rates:
    """`lanes` counts the floats in a vector."""
    # Cores share caches and memory, and a step seldom has work for them all.
    floats = _LANE_OPERATIONS * lanes * threads**0.75
    memory = _CORE_BYTES * threads**0.5
    if not native:
        slow = floats / _NUMPY_SLOWDOWN
        return Rates(float32=slow, memory=_CORE_BYTES / _NUMPY_SLOWDOWN, launch=2e-5, call=6e-6)
    return Rates(
        float32=floats,
        float64=floats / 2,
        int8=floats * (4 if has_dot_product else 2),
        memory=memory,
        launch=5e-7,
        call=6e-6,
    )
