"""Reductions and running sums."""

from __future__ import annotations

from typing import TYPE_CHECKING

from epkit_api.dims import at_least
from epkit_api.lowering import FLOAT, INT32, INT64, Decline, Lines, Reduction, View, dense

if TYPE_CHECKING:
    from epkit_cpu.lowering.emitter import CpuEmitter

# The ends of the names of ReduceKinds.
_KINDS = {
    **{kind: kind.upper() for kind in ("max", "mean", "min", "sum")},
    "sum_of_magnitudes": "SUM_MAGNITUDE",
    "sum_of_squares": "SUM_SQUARE",
}
INTEGERS = INT32, INT64
_SIGNS = {"first_max": 1, "first_min": -1}
_LONGEST_SEARCH = 2**24  # as in the kernel's header


def reduce(builder: CpuEmitter, lines: Lines, kind: Reduction) -> None:
    dtype = lines.input.dtype
    if dtype in INTEGERS and kind == "sum":
        _sum_integers(builder, lines, lines.output, is_running=False)
    elif dtype == FLOAT and kind in _KINDS:
        code = builder.library.constant(f"REDUCE_{_KINDS[kind]}")
        builder.emit("reduce", **lines._asdict(), kind=code)
    elif (
        dtype == FLOAT
        and kind in _SIGNS
        and builder.assumes(at_least(_LONGEST_SEARCH, lines.length))
    ):
        builder.emit("find_extreme", **lines._asdict(), sign=_SIGNS[kind])
    else:
        raise Decline(f"it has no kernel for the {kind.replace('_', ' ')} of {dtype}")


def scan(builder: CpuEmitter, lines: Lines, *, is_plain: bool) -> None:
    if not is_plain or lines.input.dtype not in {FLOAT, *INTEGERS}:
        raise Decline("its running sums are inclusive, forwards, and of float32, int32 or int64")
    if lines.input.dtype == FLOAT:
        return builder.emit("running_sum", **lines._asdict())
    target = _in_rows(lines, lines.output)
    sums = target if target.is_dense() else builder.new(target.shape, target.dtype)
    _sum_integers(builder, lines, sums, is_running=True)
    return None if sums is target else builder.copy(sums, target)


def _sum_integers(builder: CpuEmitter, lines: Lines, output: View, *, is_running: bool) -> None:
    builder.emit(
        "index_sum",
        input=dense(builder, _in_rows(lines, lines.input)),
        output=output,
        type=builder.element_type(output.dtype),
        rows=lines.outer * lines.inner,
        width=lines.length,
        is_running=int(is_running),
    )


def _in_rows(lines: Lines, x: View) -> View:
    """As [outer, inner, length]."""
    outer, length, inner = lines[2:]
    return View(x.buffer, x.dtype, (outer, inner, length), (length * inner, 1, inner), x.offset)
