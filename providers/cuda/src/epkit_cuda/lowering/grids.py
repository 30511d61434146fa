"""How many threads a kernel gets. Unless its grid is exact it loops, and is right on any."""

from typing import NamedTuple

from epkit_api.dims import Dim, ceil_divide

WARP = 32
_THREADS = 256  # so many fit in a block, however many registers each takes


class Grid(NamedTuple):
    blocks: Dim
    threads: int
    is_exact: bool = False
    """Whether the kernel needs just this grid. It is then compiled for so many threads."""
    residents: int = 0
    """How many blocks the compiler must fit in a multiprocessor, or 0 to leave that to it."""

    @property
    def bounds(self) -> tuple[int, ...]:
        """What `__launch_bounds__` says."""
        return tuple(filter(None, (self.threads, self.residents))) if self.is_exact else ()

    def only_if(self, flag: Dim) -> "Grid":
        return self._replace(blocks=self.blocks * flag)


def thread_for_each(count: Dim) -> Grid:
    return Grid(ceil_divide(count, _THREADS), _THREADS)


def one_thread_each(count: Dim) -> Grid:
    """For a kernel that does not loop."""
    return Grid(ceil_divide(count, 4 * WARP), 4 * WARP, is_exact=True)


def block_for_each(rows: Dim, likely_width: int) -> Grid:
    """A thread gets about four elements of a row."""
    return Grid(rows, min(WARP * (1 + max(likely_width - 1, 0) // (4 * WARP)), _THREADS))
