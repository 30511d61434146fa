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
        return {
            "packed": View.of(array),
            "columns": self.columns,
            "blocks": self.blocks,
            "block": self.block,
            "bits": self.bits,
            "has_zeros": int(self.zeros is not None),
            "short_scales": int(array.shape[2] == self._vectors(short_scales=True)),
        }

    def _vectors(self, *, short_scales: bool) -> int:
        """How many the record of one block takes."""
        words = self.block * self.bits // 32
        return (words + (self.zeros is not None)) * _STRIPS + (1 if short_scales else _STRIPS)

    def _pack(self, builder: CpuEmitter) -> Array:
        scales, zeros = _floats(self.scales()), _floats(self.zeros()) if self.zeros else None
        # Scales that come from bfloat16 weights lose nothing in half the space.
        vectors = self._vectors(short_scales=not (scales.view(np.uint32) & 0xFFFF).any())
        lanes = builder.library.lanes
        panels = -(-self.columns // (_STRIPS * lanes))
        array = builder.machine.weights.empty((panels, self.blocks, vectors, lanes), np.uint32)
        builder.run_now(
            "pack_blocks",
            matrix=self._argument(array),
            levels=View.of(np.require(self.levels().ravel().view(np.uint32), requirements="A")),
            scales=View.of(scales),
            zeros=None if zeros is None else View.of(zeros),
        )
        return array


def _floats(array: Array) -> Array:
    return np.ascontiguousarray(array, np.float32)
