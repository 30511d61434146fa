"""Multiplying each choice's vector by its expert's matrix."""

from collections.abc import Sequence
from typing import NamedTuple

from epkit_api.lowering import Term, View
from epkit_cuda.lowering.experts.matrices import NARROWEST_SPAN, Matrices
from epkit_cuda.lowering.experts.routing import Routes, most_tiles
from epkit_cuda.lowering.experts.tilings import Tiling
from epkit_cuda.lowering.grids import WARP, Grid
from epkit_cuda.lowering.launches import Launches
from epkit_cuda.lowering.source import Argument, fixed, form, instance
from epkit_cuda.lowering.terms import formula

_COUPLES_OF_A_WARP = 16  # as in expert_weights.cuh
_WARPS_OF_A_MULTIPROCESSOR = 16  # of `project_few`
_WARPS_AT_ONCE = 128 * _WARPS_OF_A_MULTIPROCESSOR


class Couples(NamedTuple):
    """The rows that a kernel takes together: a gate's and its linear row, or adjacent outputs."""

    upper: Matrices
    lower: Matrices
    number: int
    step: int
    """From one couple's rows to the next's."""
    first_lower: int

    @classmethod
    def adjacent(cls, matrices: Matrices) -> "Couples":
        return cls(matrices, matrices, matrices.rows // 2, step=2, first_lower=1)


class Finish(NamedTuple):
    """An output as a term of one sum, or of a couple's two."""

    term: Term
    sums: Sequence[View]


def project(
    builder: Launches, x: View, couples: Couples, routes: Routes, finish: Finish, *, is_last: bool
) -> View:
    """A row for each choice. The first projection has a row of `x` for each token, and the last
    one for each choice, whose share it applies."""
    matrices, is_gated, choices = couples.upper, len(finish.sums) == 2, routes.shares.size
    output = builder.new((choices, couples.number * (1 if is_gated else 2)), x.dtype)
    projection: Argument = {
        "halves": [matrices.starting_at(0), couples.lower.starting_at(couples.first_lower)],
        "tiles": routes.tiles,
        "members": routes.members,
        "input": x,
        "output": output,
        "shares": routes.shares if is_last else None,
        "sharing": fixed(1 if is_last else routes.chosen),
    }
    for tiling, flag in routes.tilings.items():
        span, pieces = _stage(tiling, matrices, x.dtype.itemsize)
        if tiling.kernel == "project_few":
            across = -(-couples.number // _COUPLES_OF_A_WARP)
            stages = -(-matrices.width // (4 * span * pieces))
            warps = _warps_for(stages, routes.chosen * across, tiling.warps)
            # Left to itself, the compiler would spill to fit in more warps than are needed.
            residents = _WARPS_OF_A_MULTIPROCESSOR // warps
        else:
            across, warps = -(-couples.number // (tiling.warps * _COUPLES_OF_A_WARP)), tiling.warps
            residents = 0
        kind = form(
            "ExpertForm",
            width=matrices.width,
            couples=couples.number,
            step=couples.step,
            bits=matrices.bits,
            block=matrices.block,
            span=span,
            pieces=pieces,
            tokens=tiling.tokens,
            warps=warps,
            gated=is_gated,
        )
        blocks = most_tiles(tiling, choices, matrices.experts) * across
        builder.launch(
            "experts",
            instance(tiling.kernel, kind, x.dtype, (matrices.scales or x).dtype),
            Grid(blocks, warps * WARP, is_exact=True, residents=residents).only_if(flag),
            projection,
            formula(builder, finish.term, finish.sums, x.dtype),
            early=True,
        )
    return output


def _stage(tiling: Tiling, matrices: Matrices, itemsize: int) -> tuple[int, int]:
    """The elements of a row that a lane loads at once, and how many such loads make a stage."""
    if not matrices.bits:
        return 16 // itemsize, 2
    span = min(128 // matrices.bits, tiling.widest_span)
    return NARROWEST_SPAN if matrices.block % span else span, 1


def _warps_for(stages: int, blocks: int, most: int) -> int:
    """Few enough that one token's blocks may all run at once, and with even shares of a row."""
    rounds = -(-stages // (most if blocks * most <= _WARPS_AT_ONCE else most // 2))
    return -(-stages // rounds)
