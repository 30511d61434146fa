"""Models treat each row by itself, so a batch is computed a block of rows at a time."""

from collections.abc import Iterator

from epkit_api.graph import Array


def as_rows(x: Array) -> Array:
    """A vector counts as one row."""
    if x.ndim not in (1, 2):
        raise ValueError(f"the input must have rank 1 or 2, but has shape {list(x.shape)}")
    return x if x.ndim == 2 else x[None]


def row_blocks(rows: int, cost: int, budget: int) -> Iterator[slice]:
    """Slices of at least one row that stay within `budget`, if each row takes `cost` of it."""
    step = max(1, budget // max(1, cost))
    return (slice(start, start + step) for start in range(0, rows, step))
