"""Programs, and what they are told of the run that they serve."""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from epkit_api.contract.profiling import Profiler
from epkit_api.errors import Cancelled


class CancelFlag:
    """Asks a run to stop. Native code can poll the 32-bit integer at `address`."""

    __slots__ = ("_cell", "address")

    def __init__(self) -> None:
        self._cell = ctypes.c_int32()
        self.address = ctypes.addressof(self._cell)

    @property
    def is_set(self) -> bool:
        return bool(self._cell.value)

    @is_set.setter
    def is_set(self, value: bool) -> None:
        self._cell.value = int(value)

    def raise_if_set(self) -> None:
        if self._cell.value:
            raise Cancelled("the run was stopped, because RunOptions.terminate is set")


@dataclass(frozen=True, slots=True, kw_only=True)
class RunContext:
    cancel: CancelFlag = field(default_factory=CancelFlag)
    profiler: Profiler | None = None


Program: TypeAlias = Callable[[Sequence[Any], RunContext], Sequence[Any]]
"""Computes a partition's outputs from its inputs, both in the partition's order.

Tensors are C-contiguous and aligned. A program never changes an input, never touches an output
again once it has returned it, and may be called from several threads at once.
"""
