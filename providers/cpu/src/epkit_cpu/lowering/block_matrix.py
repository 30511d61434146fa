"""Weights of a few bits each, packed once for every product and lookup that reads them."""

from typing import Any

import numpy as np

from epkit_api import Array, Constant
from epkit_api.lowering import FLOAT
from epkit_api.toolkit.support import record
from epkit_cpu.lowering.emitter import CpuEmitter
from epkit_cpu.packing import blocks

_WORD = np.dtype(np.uint32)
_STRIPS = 2  # as in the kernels' header
_VECTORS = {"ABSENT": 0, "FLOAT32": _STRIPS, "BFLOAT16": 1, "FLOAT16": 1}


@record
class BlockMatrix:
    """Columns of whole blocks. Each block must fill whole 32-bit words, and none may be empty."""

    columns: int
    blocks: int
    block: int
    bits: int
    levels: Constant
    """Unsigned fields in bytes, the lowest first."""
    scales: Constant
    zeros: Constant | None
    """A number for each block, as the scales are. Without them, it is the middle level."""

    def packed(self, builder: CpuEmitter) -> dict[str, Any]:
        """The kernels' BlockMatrix argument."""
        library = builder.library
        scale_form = _form(builder, self.scales)
        zero_form = _form(builder, self.zeros, 1 << (self.bits - 1)) if self.zeros else "ABSENT"
        matrix = {
            "columns": self.columns,
            "blocks": self.blocks,
            "block": self.block,
            "bits": self.bits,
            "scale_form": library.constant(f"NUMBERS_{scale_form}"),
            "zero_form": library.constant(f"NUMBERS_{zero_form}"),
        }
        record = self.block * self.bits // 32 * _STRIPS + _VECTORS[scale_form] + _VECTORS[zero_form]
        panels = -(-self.columns // (_STRIPS * library.lanes))
        shape = (panels * self.blocks * record, library.lanes)
        parts = self.levels, self.scales, None if zero_form == "ABSENT" else self.zeros
        return {"packed": builder.packed(_WORD, shape, blocks.in_panels, *parts, matrix), **matrix}


def zeros_of(stored: Constant | None, shape: tuple[int, int], bits: int, lift: int = 0) -> Constant:
    return Constant.derived(FLOAT, shape, blocks.zero_points, stored, shape, bits, lift)


def _form(builder: CpuEmitter, numbers: Constant, implied: int | None = None) -> str:
    """ABSENT if all are the `implied` number."""
    forms, key = builder.machine.number_forms, (numbers.key, implied)
    if key not in forms:
        array = numbers.read()
        is_implied = implied is not None and (array == implied).all()
        forms[key] = "ABSENT" if is_implied else _narrowest(array)
    return forms[key]


def _narrowest(numbers: Array) -> str:
    """The smallest form that loses nothing."""
    floats = np.ascontiguousarray(numbers, np.float32).ravel()
    used = int(np.bitwise_or.reduce(floats.view(np.uint32)))
    if not used & 0xFFFF:
        return "BFLOAT16"
    half = np.finfo(np.float16)
    if not used & 0x1FFF and (sizes := np.abs(floats)).max() <= half.max:
        tiny = floats[sizes < half.smallest_normal]
        with np.errstate(under="ignore"):
            if np.array_equal(tiny.astype(np.float16), tiny):
                return "FLOAT16"
    return "FLOAT32"
