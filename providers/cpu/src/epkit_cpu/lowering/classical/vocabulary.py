"""The fixed strings that kernels look others up in."""

from typing import Any

import numpy as np

from epkit_api import Array
from epkit_api.lowering import UINT8, View
from epkit_api.toolkit.views import Buffer
from epkit_cpu.lowering.classical.key_table import key_table
from epkit_cpu.lowering.emitter import CpuEmitter
from epkit_cpu.plan.native_stretch import index_strings


def vocabulary(builder: CpuEmitter, joined: bytes, count: int, end: str) -> dict[str, Any]:
    """A kernel's Vocabulary argument. `end` names the byte that they are joined by."""
    strings: Array = np.frombuffer(joined, UINT8).copy()
    starts, hashes = index_strings(builder.machine, strings, count, end)
    table = key_table(hashes, np.arange(count), 0)
    return {"strings": View.of(strings), "starts": View.of(starts), "hashes": table}


def as_bytes(joined: Buffer) -> View:
    return View.dense(joined, UINT8, (0,))  # only a run can tell its length
