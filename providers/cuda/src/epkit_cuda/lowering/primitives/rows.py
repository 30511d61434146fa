"""Softmax and the norms."""

from collections.abc import Sequence
from typing import NamedTuple

from epkit_api.dims import Dim, at_least, is_positive, maximum
from epkit_api.graph import DType
from epkit_api.lowering import FLOAT, Norm, Rows, Term, View, dtype_of, parts_of
from epkit_cuda.lowering.grids import WARP, Grid, one_thread_each
from epkit_cuda.lowering.launches import Launches
from epkit_cuda.lowering.source import Argument, Code, fixed, form, instance
from epkit_cuda.lowering.terms import lanes_of, merged, source_of

_MOST_PACKS, _MOST_THREADS = 4, 512
_FEW_PACKS = 2**17
"""A card has threads for so many at once, and the more of them work, the sooner they are done."""


class _Tiling(NamedTuple):
    """A RowForm in rows.cuh, but for its lanes."""

    threads: int
    packs: int


def softmax(builder: Launches, rows: Rows, *, logarithm: bool) -> None:
    _launch(builder, "softmax", [logarithm], rows, _flat(rows.input, rows))


def norm(builder: Launches, rows: Rows, norm: Norm) -> None:
    assert norm.term is not None
    scale, bias, weights = norm.scale, norm.bias, [w for w in (norm.scale, norm.bias) if w]
    kind = form("NormForm", centres=norm.centre, scales=bool(scale), shifts=bool(bias))
    fields = {"scale": scale, "bias": bias, "total": norm.total, "epsilon": float(norm.epsilon)}
    parameters = kind, weights[0].dtype if weights else FLOAT
    _launch(builder, "normalize", parameters, rows, norm.term, weights, fields)


def _launch(
    builder: Launches,
    name: str,
    parameters: Sequence[bool | Code | DType],
    rows: Rows,
    term: Term,
    weights: Sequence[View] = (),
    *arguments: Argument,
) -> None:
    loads, dtype = merged(parts_of(term)[0], spared=1), rows.output.dtype
    *leading, _ = loads[0].shape
    lanes = lanes_of(
        [_flat(view, rows._replace(rows=1)) for view in (rows.output, *weights)], loads
    )
    source = source_of(builder, term, loads, dtype_of(term), lanes, dtype)
    fields: Argument = [rows.output, [[*leading, fixed(rows.width)]], rows.rows]
    for (threads, packs), flag in _tilings(builder, rows.rows, rows.width // lanes).items():
        tiling = form("RowForm", threads=threads, packs=packs, lanes=lanes)
        function = instance(name, dtype, loads[0].rank, tiling, *parameters)
        is_block = threads > WARP
        grid = Grid(rows.rows, threads, True) if is_block else one_thread_each(rows.rows * threads)
        grid = grid.only_if(flag * is_positive(rows.width))
        builder.launch("rows", function, grid, fields, source, *arguments, early=True)


def _tilings(builder: Launches, rows: Dim, packs: Dim) -> dict[_Tiling, Dim]:
    """Each with a flag that is 1 at the sizes that it is for."""
    likely = builder.facts.estimate(packs)
    threads = min(_power_of_two_from(-(-likely // _MOST_PACKS)), _MOST_THREADS)
    if not isinstance(packs, int) or not 0 < packs <= _MOST_PACKS * threads:
        return {_Tiling(threads, 0): 1}
    spread = (
        _power_of_two_from(packs) if packs <= WARP else min(packs + -packs % WARP, _MOST_THREADS)
    )
    few, many = (_Tiling(count, -(-packs // count)) for count in (spread, threads))
    if few == many or at_least(_FEW_PACKS, rows * packs).proved():
        return {few: 1}
    are_many = is_positive(maximum(rows - _FEW_PACKS // packs, 0))
    return {few: 1 - are_many, many: are_many}


def _power_of_two_from(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()


def _flat(view: View, rows: Rows) -> View:
    return View(view.buffer, view.dtype, (rows.rows, rows.width), (rows.width, 1), view.offset)
