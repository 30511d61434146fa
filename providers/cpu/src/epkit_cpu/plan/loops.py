"""Running all the trips of a Loop or a Scan in C, where its body is native and keeps its shapes.

The body is bound once, to arrays of its own. Between trips, its results are copied back into those.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from epkit_api import Array, RunContext
from epkit_api.toolkit.control_flow import Repeated, Trips
from epkit_api.toolkit.staging import StagedProgram
from epkit_cpu.native.library import ffi
from epkit_cpu.plan.memory import address_of
from epkit_cpu.plan.native_body import NativeBody

_LARGEST_STATE = 2**18  # copying more than this costs as much as a trip through Python
_FIRST_ROWS = 256
_ENDLESS = 2**63 - 1


def repeat(body: StagedProgram, context: RunContext, trips: Trips) -> Repeated | None:
    """None leaves the loop to Python, which also reports each step to a profiler."""
    if context.profiler or not all(map(_is_plain, (*trips.state, *trips.scans))):
        return None
    if sum(item.nbytes for item in trips.state) > _LARGEST_STATE:
        return None
    if not all(item.flags.c_contiguous for item in trips.captures if isinstance(item, np.ndarray)):
        return None
    head, state = trips.head, [item.copy() for item in trips.state]
    scans = [np.ascontiguousarray(scan) for scan in trips.scans]
    slices = [scan[0, ...].copy() for scan in scans]
    inputs = [*head, *state, *slices, *trips.captures]
    changing, native = len(inputs) - len(trips.captures), body.bind(inputs)
    if not isinstance(native, NativeBody) or any(i < changing for i in body.read_contents):
        return None
    with native.objects_for(inputs) as (objects, results):
        condition = results.pop(0) if head else None
        if not _can_repeat(condition, state, results):
            return None
        loop = _Loop(head, condition, results[len(state) :])
        loop.early = [_move(a, b, b.nbytes, source_step=b.nbytes) for a, b in _pairs(scans, slices)]
        loop.late = [_move(a, b, b.nbytes) for a, b in _pairs(results, state) if a is not b]
        limit = _ENDLESS if trips.limit is None else trips.limit
        return Repeated(state, loop.run(native, objects, limit, context))


class _Loop:
    def __init__(self, head: list[Array], condition: Array | None, scanned: list[Array]) -> None:
        self._scanned, self._struct = scanned, ffi.new("Loop *")
        if condition is not None:
            self._struct.counter = ffi.cast("int64_t *", address_of(head[0]))
            self._struct.condition = ffi.cast("uint8_t *", address_of(condition))
        self.early: list[list[int]] = []
        self.late: list[list[int]] = []

    def run(
        self, body: NativeBody, objects: list[Any], limit: int, context: RunContext
    ) -> list[Array]:
        """The scanned results, stacked. Room for them grows, since the loop may end early."""
        loop = self._struct
        parts: list[list[Array]] = []
        while loop.trip < limit and not loop.has_stopped:
            first, may_stop = loop.trip, bool(loop.condition and self._scanned)
            count = min(limit - first, max(first, self._first_rows())) if may_stop else limit
            rooms = [np.empty((count, *item.shape), item.dtype) for item in self._scanned]
            # A scanned result may be the state itself, so it is saved before that changes.
            pairs = _pairs(self._scanned, rooms)
            saves = [_move(a, b, a.nbytes, target_step=a.nbytes) for a, b in pairs]
            moves = loop.moves = ffi.new("Move[]", [*self.early, *saves, *self.late])
            loop.early_moves, loop.move_count, loop.end = len(self.early), len(moves), first + count
            body.repeat(loop, objects, context)
            parts.append([room[: loop.trip - first] for room in rooms])
        return [np.concatenate(pieces) for pieces in zip(*parts, strict=True)]

    def _first_rows(self) -> int:
        row_bytes = sum(item.nbytes for item in self._scanned)
        return max(1, min(_FIRST_ROWS, _LARGEST_STATE // max(1, row_bytes)))


def _is_plain(item: object) -> bool:
    return isinstance(item, np.ndarray) and not item.dtype.hasobject


def _can_repeat(condition: Any, state: list[Array], results: list[Any]) -> bool:
    if not all(map(_is_plain, results)) or len(results) < len(state):
        return False
    if condition is not None and not (
        _is_plain(condition) and (condition.dtype, condition.size) == (np.bool_, 1)
    ):
        return False
    own = set(map(id, state))
    return all(
        result is item
        or (id(result) not in own and (result.shape, result.dtype) == (item.shape, item.dtype))
        for result, item in _pairs(results, state)
    )


def _pairs(sources: Sequence[Array], targets: Sequence[Array]) -> list[tuple[Array, Array]]:
    return list(zip(sources, targets, strict=False))


def _move(
    source: Array, target: Array, size: int, *, source_step: int = 0, target_step: int = 0
) -> list[int]:
    return [source.ctypes.data, target.ctypes.data, size, source_step, target_step]
