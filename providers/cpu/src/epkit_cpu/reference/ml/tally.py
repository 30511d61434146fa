"""Combining the votes of the leaves that rows have reached."""

import numpy as np

from epkit_api.graph import Array
from epkit_api.ops.ml.forest import Forest

_MOST_CELLS_PER_VOTE = 4


class Tally:
    """Sums use a table of leaves by targets, unless it would be mostly empty, as in boosting."""

    def __init__(self, forest: Forest) -> None:
        votes, leaves = forest.votes, forest.trees.leaf_count
        self._width, self._aggregate = forest.target_count, forest.aggregate
        self._table: Array | None = None
        is_dense = leaves * self._width <= _MOST_CELLS_PER_VOTE * len(votes.leaves)
        if is_dense and self._aggregate in ("SUM", "AVERAGE"):
            cells = votes.leaves * self._width + votes.targets
            sums = np.bincount(cells, votes.weights, leaves * self._width)
            self._table = sums.reshape(leaves, self._width)
            self.cells_per_leaf = self._width
        else:
            order = np.argsort(votes.leaves, kind="stable")
            self._targets = votes.targets[order]
            self._weights = votes.weights[order].astype(np.float64)
            self._counts = np.bincount(votes.leaves, minlength=leaves)
            self._firsts = np.cumsum(self._counts) - self._counts
            self.cells_per_leaf = int(self._counts.max(initial=0))

    def scores(self, leaves: Array) -> Array:
        """From leaves as [trees, rows] to float64 [rows, targets]. No vote at all counts as 0."""
        if self._table is None:
            scores = self._scatter(leaves)
        else:
            scores = self._table.take(leaves, axis=0).sum(axis=0)
        return scores / max(1, len(leaves)) if self._aggregate == "AVERAGE" else scores

    def _scatter(self, leaves: Array) -> Array:
        trees, rows = leaves.shape
        counts = self._counts.take(leaves.ravel())
        votes = self._firsts.take(leaves.ravel())
        cells = np.tile(np.arange(rows) * self._width, trees)
        if (counts != 1).any():
            votes = (votes - np.cumsum(counts) + counts).repeat(counts) + np.arange(counts.sum())
            cells = cells.repeat(counts)
        cells += self._targets.take(votes)
        weights = self._weights.take(votes)
        if self._aggregate in ("SUM", "AVERAGE"):
            return np.bincount(cells, weights, rows * self._width).reshape(rows, self._width)
        extremes = np.zeros(rows * self._width)
        extremes[cells] = weights  # any of a cell's own votes will do as a start
        (np.minimum if self._aggregate == "MIN" else np.maximum).at(extremes, cells, weights)
        return extremes.reshape(rows, self._width)
