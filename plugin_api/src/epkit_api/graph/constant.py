"""Constant tensors, which stay where they lie until somebody reads them."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING

import numpy as np

from epkit_api.graph.elements import DType
from epkit_api.graph.types import Array

if TYPE_CHECKING:
    from epkit_api.graph.graph import Node

_KEYED_BY_VALUE_BYTES = 512


class Constant:
    """A tensor known before the run.

    A large one is read from the model's file, or computed from others, at each `read`, so that a
    provider which packs or uploads it holds the only copy. Constants with equal `key` are equal.
    """

    __slots__ = ("__weakref__", "_load", "cost", "dtype", "key", "origin", "shape")

    def __init__(
        self,
        dtype: DType,
        shape: tuple[int, ...],
        load: Callable[[], Array],
        key: Hashable,
        cost: int = 1,
    ) -> None:
        self.dtype, self.shape, self.key = dtype, shape, key
        self.cost = cost
        """How many reads and computations one `read` sets off: 0 if the array is in memory."""
        self.origin: Node | None = None
        """The DequantizeLinear that was folded to make it, or a Transpose of such a constant."""
        self._load = load

    @classmethod
    def of(cls, array: Array, key: Hashable | None = None) -> Constant:
        """Hold `array`, which nobody may change afterwards."""
        held = np.require(array, requirements=["C", "A"])
        if key is None:
            by_value = held.nbytes <= _KEYED_BY_VALUE_BYTES and not held.dtype.hasobject
            key = (held.dtype, held.shape, held.tobytes()) if by_value else object()
        return cls(held.dtype, held.shape, lambda: held, key, cost=0)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def read(self) -> Array:
        """The tensor, as a contiguous, aligned and read-only array."""
        array = self._load()
        flags = array.flags
        view = array.view() if flags.c_contiguous and flags.aligned else array.copy()
        view.flags.writeable = False
        return view

    def __repr__(self) -> str:
        return f"Constant({self.dtype}, {list(self.shape)})"
