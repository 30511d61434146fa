"""Weights of a few bits each, in blocks with scales."""

from collections.abc import Mapping

import numpy as np

from epkit_api import Array, Constant
from epkit_api.toolkit.support import storable
from epkit_cpu.plan.machine import Machine
from epkit_cpu.plan.native_stretch import run_kernel


@storable
def in_panels(
    machine: Machine,
    array: Array,
    levels: Constant,
    scales: Constant,
    zeros: Constant | None,
    matrix: Mapping[str, int],
) -> None:
    """`matrix` is the kernels' BlockMatrix, less its reference."""
    run_kernel(
        machine,
        "pack_blocks",
        matrix={**matrix, "packed": array},
        levels=np.require(levels.read().ravel().view(np.uint32), requirements="A"),
        scales=_bits(machine, scales, matrix["scale_form"]),
        zeros=zeros and _bits(machine, zeros, matrix["zero_form"]),
    )


@storable
def paired_levels(table: Constant, lift: int) -> Array:
    """Two 4-bit levels to a byte, each `lift` higher."""
    fields = (table.read().astype(np.int8) + np.int8(lift)).view(np.uint8)
    pairs: Array = fields[:, ::2] | fields[:, 1::2] << 4
    return pairs


@storable
def zero_points(stored: Constant | None, shape: tuple[int, int], bits: int, lift: int) -> Array:
    """A number for each of [columns, blocks]. Bytes hold several."""
    if stored is None:
        return np.full(shape, lift, np.float32)
    rows = stored.read().reshape(shape[0], -1)
    if rows.dtype == np.uint8:
        from epkit_cpu.reference.common.bit_fields import unpack

        rows = unpack(rows, bits)[:, : shape[1]]
    return rows.astype(np.float32) + np.float32(lift)


def _bits(machine: Machine, numbers: Constant, form: int) -> Array:
    """A word for each number, which holds it in a form that loses nothing of it."""
    floats = np.ascontiguousarray(numbers.read(), np.float32).ravel()
    if form == machine.library.constant("NUMBERS_BFLOAT16"):
        return floats.view(np.uint32) >> 16
    if form == machine.library.constant("NUMBERS_FLOAT16"):
        with np.errstate(under="ignore"):
            return floats.astype(np.float16).view(np.uint16).astype(np.uint32)
    return floats.view(np.uint32)
