"""Sequences, gathers and scatters."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from epkit_api.dims import Dim
from epkit_api.lowering import INT32, INT64, Decline, Lookup, View
from epkit_cpu.lowering.primitives.reductions import code_of

if TYPE_CHECKING:
    from epkit_cpu.lowering.emitter import CpuEmitter

_LONGEST_TUPLE = 8  # as in the kernel's header
_COMBINING = {"add": "SUM", "max": "MAX", "min": "MIN", "mul": "PRODUCT"}


def sequence(builder: CpuEmitter, output: View, start: Dim, step: Dim) -> None:
    if output.dtype not in (INT32, INT64):
        raise Decline("its sequences are only of int32 and int64")
    kind = builder.element_type(output.dtype)
    builder.emit("index_range", output=output, type=kind, count=output.size, start=start, step=step)


def gather(builder: CpuEmitter, lookup: Lookup) -> None:
    arguments = _arguments(builder, lookup)
    if lookup.form != "rows":
        return builder.emit("gather_points", **arguments)
    for unused in ("inner", "axes"):
        del arguments[unused]
    output, (size,) = arguments.pop("points"), arguments.pop("sizes")
    return builder.emit("gather", **arguments, output=output, size=size)


def scatter(builder: CpuEmitter, lookup: Lookup, reduction: str) -> None:
    if reduction == "none":
        return builder.emit("scatter_points", **_arguments(builder, lookup))
    if reduction not in _COMBINING:
        raise Decline(f"its scatters have no {reduction}")
    return builder.emit(
        "combine_points",
        **_arguments(builder, lookup),
        type=code_of(builder, lookup.table.dtype),
        kind=builder.library.constant(f"REDUCE_{_COMBINING[reduction]}"),
    )


def _arguments(builder: CpuEmitter, lookup: Lookup) -> dict[str, Any]:
    """PointsArgs."""
    table, indices, points, form = lookup
    (outer, count, inner), sizes = points.shape, table.shape[1:-1]
    if len(sizes) > _LONGEST_TUPLE:
        raise Decline(f"its tuples have at most {_LONGEST_TUPLE} indices")
    return {
        "table": table,
        "indices": indices,
        "points": points,
        "index_type": builder.element_type(indices.dtype),
        "outer": outer,
        "count": count,
        "inner": inner if form == "elements" else 1,
        "row_bytes": table.dtype.itemsize * (1 if form == "elements" else inner),
        "axes": len(sizes),
        "sizes": sizes,
    }
