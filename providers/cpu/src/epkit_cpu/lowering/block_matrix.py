"""Weights of a few bits each, packed once for every product and lookup that reads them."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from epkit_api import Array
from epkit_api.toolkit.sharing import shared
from epkit_api.toolkit.support import record
from epkit_api.toolkit.views import View
from epkit_cpu.lowering.emitter import CpuEmitter

_STRIPS = 2  # as in the kernels' header
_VECTORS = {"ABSENT": 0, "FLOAT32": _STRIPS, "BFLOAT16": 1, "FLOAT16": 1}


@record
class BlockMatrix:
    """Columns of whole blocks. Each block must fill whole 32-bit words, and none may be empty."""

    columns: int
    blocks: int
    block: int
    bits: int
    key: Hashable
    """Says all that the three arrays depend on."""
    levels: Callable[[], Array]
    """Unsigned fields in bytes, the lowest first."""
    scales: Callable[[], Array]
    zeros: Callable[[], Array] | None
    """A number for each block, as the scales are. Without them, it is the middle level."""

    def packed(self, builder: CpuEmitter) -> dict[str, Any]:
        """The kernels' BlockMatrix argument."""
        key = (self.key, builder.library.name, self.columns, self.block, self.bits)
        array = shared(key, lambda: self._pack(builder))
        return self._argument(array)

    def _argument(self, array: Array) -> dict[str, Any]:
        """The array is vectors. The last one begins with the forms of the scales and the zeros."""
        return {
            "packed": View.of(array),
            "columns": self.columns,
            "blocks": self.blocks,
            "block": self.block,
            "bits": self.bits,
            "scale_form": int(array[-1, 0]),
            "zero_form": int(array[-1, 1]),
        }

    def _pack(self, builder: CpuEmitter) -> Array:
        scale_form, scales = _narrowest(self.scales())
        zero_form, zeros = "ABSENT", None
        if self.zeros and ((given := self.zeros()) != 1 << (self.bits - 1)).any():
            zero_form, zeros = _narrowest(given)
        record = self.block * self.bits // 32 * _STRIPS + _VECTORS[scale_form] + _VECTORS[zero_form]
        lanes = builder.library.lanes
        panels = -(-self.columns // (_STRIPS * lanes))
        array = builder.machine.weights.empty((panels * self.blocks * record + 1, lanes), np.uint32)
        array[-1, :2] = [builder.library.constant(f"NUMBERS_{f}") for f in (scale_form, zero_form)]
        builder.run_now(
            "pack_blocks",
            matrix=self._argument(array),
            levels=View.of(np.require(self.levels().ravel().view(np.uint32), requirements="A")),
            scales=View.of(scales),
            zeros=None if zeros is None else View.of(zeros),
        )
        return array


def _narrowest(numbers: Array) -> tuple[str, Array]:
    """The smallest form that loses nothing, and the numbers' bits in it, a word for each."""
    floats = np.ascontiguousarray(numbers, np.float32).ravel()
    words = floats.view(np.uint32)
    used = int(np.bitwise_or.reduce(words))
    if not used & 0xFFFF:
        return "BFLOAT16", words >> 16
    if not used & 0x1FFF and np.abs(floats).max() <= np.finfo(np.float16).max:
        with np.errstate(under="ignore"):
            halves = floats.astype(np.float16)
        if np.array_equal(halves, floats):
            return "FLOAT16", halves.view(np.uint16).astype(np.uint32)
    return "FLOAT32", words
