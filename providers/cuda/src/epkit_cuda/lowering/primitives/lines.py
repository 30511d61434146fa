"""Reductions and running sums."""

from epkit_api.dims import ceil_divide
from epkit_api.lowering import FLOATS, INT32, INT64, Decline, Lines, Reduction
from epkit_cuda.lowering.grids import WARP, Grid, block_for_each, thread_for_each
from epkit_cuda.lowering.launches import Launches
from epkit_cuda.lowering.source import Code, instance
from epkit_cuda.lowering.terms import WIDEST_LOAD, common_power_of_two

_RULES = {
    "max": "Plain<Maximum>",
    "mean": "Mean",
    "min": "Plain<Minimum>",
    "product": "Plain<Product>",
    "sum": "Plain<Sum>",
    "sum_of_magnitudes": "NormL1",
    "sum_of_squares": "SumOfSquares",
}
_CHOICES = {"first": "Minimum", "last": "Maximum", "min": "Minimum", "max": "Maximum"}


def reduce(builder: Launches, lines: Lines, kind: Reduction) -> None:
    _require_numbers(lines)
    if kind in _RULES and _reduced_by_columns(builder, lines, Code(_RULES[kind])):
        return
    length, inner = map(builder.facts.estimate, (lines.length, lines.inner))
    dtypes, grid = (
        (lines.input.dtype, lines.output.dtype),
        block_for_each(lines.output.size, length),
    )
    if kind not in _RULES:
        tie, extreme = (Code(_CHOICES[word]) for word in kind.split("_"))
        function = instance("find_extreme", dtypes[0], extreme, tie)
    # Adjacent threads should read adjacent elements, and none should walk far alone.
    elif length < WARP or (inner >= WARP and length <= 256):
        function = instance("reduce_by_thread", *dtypes, Code(_RULES[kind]))
        grid = thread_for_each(lines.output.size)
    else:
        function = instance("reduce_by_block", *dtypes, Code(_RULES[kind]))
    builder.launch("reduce", function, grid, lines)


def _reduced_by_columns(builder: Launches, lines: Lines, rule: Code) -> bool:
    """As a global pooling is with the channels last, if it is of floats that lie in packs."""
    x, length = lines.input, builder.facts.estimate(lines.length)
    lanes = common_power_of_two([x.offset, lines.inner], WIDEST_LOAD // x.dtype.itemsize)
    if x.dtype not in FLOATS or lanes == 1 or length < 4 * WARP:
        return False
    warps = 4 if length < 32 * WARP else 16
    function = instance("reduce_columns", x.dtype, lines.output.dtype, rule, lanes, warps)
    grid = Grid(lines.outer * ceil_divide(lines.inner, 2 * lanes), warps * WARP, is_exact=True)
    builder.launch("reduce", function, grid, lines, early=True)
    return True


def scan(builder: Launches, lines: Lines, *, exclusive: bool, reverse: bool) -> None:
    _require_numbers(lines)
    function = instance("running_sum", lines.input.dtype, exclusive, reverse)
    builder.launch("reduce", function, thread_for_each(lines.outer * lines.inner), lines)


def _require_numbers(lines: Lines) -> None:
    if lines.input.dtype not in (*FLOATS, INT32, INT64):
        raise Decline("it reduces only floats, int32 and int64")
