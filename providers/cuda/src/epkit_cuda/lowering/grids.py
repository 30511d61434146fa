"""How many threads a kernel gets. Every kernel loops, so it is right on a smaller grid too."""

from typing import NamedTuple

from epkit_api.dims import Dim, ceil_divide

WARP = 32
_THREADS = 256  # so many fit in a block, however many registers each takes


class Grid(NamedTuple):
    blocks: Dim
    threads: int

    def only_if(self, flag: Dim) -> "Grid":
        return Grid(self.blocks * flag, self.threads)


def thread_for_each(count: Dim) -> Grid:
    return Grid(ceil_divide(count, _THREADS), _THREADS)


def block_for_each(rows: Dim, likely_width: int) -> Grid:
    """A thread gets about four elements of a row."""
    return Grid(rows, min(WARP * (1 + max(likely_width - 1, 0) // (4 * WARP)), _THREADS))
