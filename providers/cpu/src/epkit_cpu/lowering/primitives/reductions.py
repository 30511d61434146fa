"""Reductions and running sums."""

from __future__ import annotations

from typing import TYPE_CHECKING

from epkit_api.dims import at_least
from epkit_api.graph import DType
from epkit_api.lowering import (
    DOUBLE,
    FLOAT,
    FLOATS,
    Decline,
    Lines,
    Reduction,
    Term,
    View,
    computed,
    integer,
)

if TYPE_CHECKING:
    from epkit_cpu.lowering.emitter import CpuEmitter

# The ends of the names of ReduceKinds.
_KINDS = {
    **{kind: kind.upper() for kind in ("max", "mean", "min", "product", "sum")},
    "sum_of_magnitudes": "SUM_MAGNITUDE",
    "sum_of_squares": "SUM_SQUARE",
}
_SUMMED = {"sum_of_magnitudes": "Abs", "sum_of_squares": "Square"}
_LONGEST_SEARCH = 2**31 - 1  # as in the kernel's header


def reduce(builder: CpuEmitter, lines: Lines, kind: Reduction) -> None:
    x, output = lines.input, lines.output
    if kind not in _KINDS:
        _search(builder, lines, kind)
    elif x.dtype != FLOAT and kind in _SUMMED:
        terms = computed(builder, (x.size,), builder.apply(_SUMMED[kind], _flat(x)), x.dtype)
        reduce(builder, lines._replace(input=terms), "sum")
    elif x.dtype == DOUBLE and kind == "mean":
        sums = builder.new((output.size,), DOUBLE)
        reduce(builder, lines._replace(output=sums), "sum")
        builder.map(builder.apply("Div", sums, _count(builder, lines)), _flat(output))
    else:
        builder.emit(
            "reduce" if x.dtype == FLOAT and kind != "product" else "fold",
            lines=lines._asdict(),
            type=code_of(builder, x.dtype),
            kind=builder.library.constant(f"REDUCE_{_KINDS[kind]}"),
        )


def scan(builder: CpuEmitter, lines: Lines, *, exclusive: bool, reverse: bool) -> None:
    builder.emit(
        "running_sum",
        lines=lines._asdict(),
        type=code_of(builder, lines.input.dtype),
        is_exclusive=int(exclusive),
        is_reversed=int(reverse),
    )


def code_of(builder: CpuEmitter, dtype: DType) -> int:
    """For the kernels that compute in every type but the narrow floats."""
    if dtype in FLOATS and dtype != FLOAT:
        raise Decline(f"it computes this in {dtype} only by way of float32")
    return builder.element_type(dtype)


def _search(builder: CpuEmitter, lines: Lines, kind: Reduction) -> None:
    if not builder.assumes(at_least(_LONGEST_SEARCH, lines.length)):
        raise Decline("its axis is too long")
    builder.emit(
        "find_extreme",
        lines=lines._asdict(),
        type=code_of(builder, lines.input.dtype),
        takes_largest=int(kind.endswith("max")),
        takes_last=int(kind.startswith("last")),
    )


def _count(builder: CpuEmitter, lines: Lines) -> Term:
    return builder.apply("Cast", integer(builder, lines.length), dtype=DOUBLE)


def _flat(x: View) -> View:
    return View(x.buffer, x.dtype, (x.size,), (1,), x.offset)
