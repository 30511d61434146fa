"""How the experts' products are divided, by the number of tokens that each expert gets."""

import itertools
from typing import NamedTuple

from epkit_api.dims import Dim, is_positive


class Tiling(NamedTuple):
    kernel: str
    tokens: int
    """Of a tile."""
    warps: int
    """Of a block, at most."""
    widest_span: int
    """The elements of a row that a lane loads at once, as far as there is room for the vectors."""
    beyond: int
    """It serves once the mean expert has more tokens than this."""


ON_TENSOR_CORES = (
    Tiling("project_few", tokens=8, warps=8, widest_span=32, beyond=0),
    Tiling("project_many", tokens=64, warps=4, widest_span=32, beyond=8),
    Tiling("project_many", tokens=128, warps=8, widest_span=16, beyond=96),
)
OFF_TENSOR_CORES = (
    Tiling("project_few", tokens=1, warps=8, widest_span=16, beyond=0),
    Tiling("project_many", tokens=32, warps=4, widest_span=16, beyond=2),
)


def conditions(tilings: tuple[Tiling, ...], choices: Dim, experts: int) -> dict[Tiling, Dim]:
    """1 for the tiling that serves so many choices, and 0 for the others."""
    past = [is_positive(choices - tiling.beyond * experts) for tiling in tilings]
    return dict(zip(tilings, (a - b for a, b in itertools.pairwise([*past, 0])), strict=True))
