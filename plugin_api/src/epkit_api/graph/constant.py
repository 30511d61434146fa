"""Constant tensors, which stay where they lie until somebody reads them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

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

    __slots__ = ("__weakref__", "_load", "cost", "dtype", "key", "origin", "recipe", "shape")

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
        self.recipe: functools.partial[Array] | None = None
        """The call that gives the tensor, if it is `derived`."""
        self._load = load

    @classmethod
    def of(cls, array: Array, key: Hashable | None = None) -> Constant:
        """Hold `array`, which nobody may change afterwards."""
        held = np.require(array, requirements=["C", "A"])
        if key is None:
            by_value = held.nbytes <= _KEYED_BY_VALUE_BYTES and not held.dtype.hasobject
            key = (held.dtype, held.shape, held.tobytes()) if by_value else object()
        return cls(held.dtype, held.shape, lambda: held, key, cost=0)

    @classmethod
    def derived(
        cls, dtype: DType, shape: tuple[int, ...], function: Callable[..., Array], *arguments: Any
    ) -> Constant:
        """`function(*arguments)`, at each `read`. It must depend on nothing else.

        The arguments are constants, small arrays and plain data. If the function is `storable`, a
        stored plan holds this recipe in place of the tensor.
        """
        cost = 1 + sum([item.cost for item in arguments if isinstance(item, Constant)])
        key = function, dtype, shape, *map(_key_of, arguments)
        recipe = functools.partial(function, *arguments)
        constant = cls(dtype, shape, recipe, key, cost)
        constant.recipe = recipe
        return constant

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


def _key_of(argument: Any) -> Hashable:
    """An object that is more than plain data states its own `key`."""
    if type(argument) is int:
        return argument
    if isinstance(argument, dict):
        return *argument, *map(_key_of, argument.values())
    if type(argument) in (tuple, list):
        return tuple(map(_key_of, argument))
    if isinstance(argument, np.ndarray):
        return argument.dtype, argument.shape, argument.tobytes()
    if isinstance(argument, float):
        return repr(argument)  # since 0.0 == -0.0
    key: Hashable = getattr(argument, "key", argument)
    return key
