"""Sequences, gathers and scatters."""

from epkit_api.dims import Dim
from epkit_api.lowering import BOOL, Decline, Lookup, View
from epkit_cuda.lowering.grids import thread_for_each
from epkit_cuda.lowering.launches import Launches
from epkit_cuda.lowering.source import Argument, Code, instance
from epkit_cuda.lowering.terms import lanes_of

_FOLDS = {"add": "Sum", "max": "Maximum", "min": "Minimum", "mul": "Product"}


def sequence(builder: Launches, output: View, start: Dim, step: Dim) -> None:
    fields = {"output": output, "count": output.size, "start": start, "step": step}
    function, grid = instance("sequence", output.dtype), thread_for_each(output.size)
    builder.launch("indexing", function, grid, fields, early=True)


def gather(builder: Launches, lookup: Lookup) -> None:
    lanes = 1 if lookup.form == "elements" else lanes_of([lookup.table, lookup.points])
    _launch(builder, lookup, "gather", lookup.points.size // lanes, lanes)


def scatter(builder: Launches, lookup: Lookup, reduction: str) -> None:
    """A reduction gives each line of points to one thread, so its result is repeatable."""
    if reduction == "none":
        return _launch(builder, lookup, "scatter", lookup.points.size)
    if lookup.table.dtype == BOOL or reduction not in _FOLDS:
        raise Decline("its scatters reduce only numbers, and only by add, max, min or mul")
    outer, _, inner = lookup.points.shape
    return _launch(builder, lookup, "fold_into", outer * inner, Code(_FOLDS[reduction]))


def _launch(builder: Launches, lookup: Lookup, name: str, threads: Dim, *more: int | Code) -> None:
    table, indices, points, _ = lookup
    sizes = table.shape[1:-1]
    fields: Argument = [
        *(table, indices, points, *points.shape, sizes, indices.strides),
        builder.fault("an index is out of range"),
    ]
    function = instance(name, table.dtype, indices.dtype, len(sizes), *more)
    builder.launch("indexing", function, thread_for_each(threads), fields, early=True)
