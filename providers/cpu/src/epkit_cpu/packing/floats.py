"""Weights of float32."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from epkit_api import Array, Constant
from epkit_api.toolkit.support import storable
from epkit_api.toolkit.views import View
from epkit_cpu.plan.machine import Machine
from epkit_cpu.plan.native_stretch import run_kernel


@storable
def in_panels(
    machine: Machine, array: Array, source: Constant, offset: int, layout: Mapping[str, Any]
) -> None:
    """`layout` is PackArgs, less its two references."""
    start = replace(View.of(source.read()), offset=offset)
    run_kernel(machine, "pack", source=start, packed=array, **layout)


@storable
def depth_last(machine: Machine, array: Array, filters: Constant) -> None:
    array[...] = np.moveaxis(filters.read(), 1, -1)


@storable
def by_tap(machine: Machine, array: Array, filters: Constant) -> None:
    """As [taps, depth, channels], with the channels padded."""
    channels = filters.shape[0]
    array[..., :channels] = filters.read().reshape(channels, array.shape[1], -1).T
    array[..., channels:] = 0


@storable
def gates_by_slice(weights: Constant, gates: int, lanes: int) -> Array:
    """All gates of one vector of units side by side, so that one task can finish those units."""
    count, _, units = weights.shape
    padding = [(0, 0), (0, 0), (0, -units % lanes), (0, 0)]
    whole = np.pad(weights.read().reshape(count, gates, units, units), padding)
    sliced = whole.reshape(count, gates, -1, lanes, units).swapaxes(1, 2)
    return sliced.reshape(-1, gates * lanes, units)
