"""Taking all rows down all trees together, one level at each step."""

import numpy as np

from epkit_api.graph import Array, DType
from epkit_api.ops.ml.forest import Mode, Trees
from epkit_cpu.reference.common.lookup import Lookup

_LEVELS_BETWEEN_CHECKS = 2
_WORTH_THINNING = 512  # fewer walks than this cost the same whether finished or not


class Descent:
    """Trees made ready for inputs of one dtype, float32 or float64.

    Every comparison becomes `low <= x <= high`, with the children swapped where it is the opposite
    of one. A leaf is a branch that leads to itself, so a finished walk can idle among the others.
    """

    def __init__(self, trees: Trees, dtype: DType) -> None:
        self._roots = trees.roots
        self._branch_count = len(trees.modes)
        modes, thresholds = trees.modes, trees.thresholds.astype(np.float64)
        negated = np.isin(modes, (Mode.GT, Mode.GTE)) & ~np.isnan(thresholds) | (modes == Mode.NEQ)
        strict = np.isin(modes, (Mode.LT, Mode.GTE))
        exact = np.isin(modes, (Mode.EQ, Mode.NEQ))

        def with_leaves(entries: Array) -> Array:
            return np.pad(entries, (0, trees.leaf_count))

        highs = np.where(strict, _just_below(thresholds), thresholds)
        self.highs = with_leaves(_rounded_down(highs, dtype))
        self.lows: Array | None = None
        if exact.any():
            self.lows = with_leaves(-_rounded_down(np.where(exact, -thresholds, np.inf), dtype))
        self.features = with_leaves(trees.features)
        self.missing_passes = with_leaves(trees.missing_is_true ^ negated)
        children = np.where(negated[:, None], trees.children[:, ::-1], trees.children)
        leaves = np.arange(trees.leaf_count) + self._branch_count
        self.children = np.concatenate([children.ravel(), leaves.repeat(2)])
        self._sets = _Sets(trees) if (modes == Mode.MEMBER).any() else None

    def leaves(self, x: Array) -> Array:
        """The leaf that each row reaches in each tree, as [trees, rows]."""
        rows, width = x.shape
        values = x.ravel()
        has_missing = bool(np.isnan(values).any())
        places = reached = self._roots.repeat(rows)
        starts = np.tile(np.arange(rows) * width, len(self._roots))
        walks = np.arange(len(places))
        while unfinished := np.count_nonzero(going := places < self._branch_count):
            if len(places) > _WORTH_THINNING and 3 * unfinished < 2 * len(places):
                reached[walks] = places
                kept = np.flatnonzero(going)
                places, starts, walks = places.take(kept), starts.take(kept), walks.take(kept)
            for _ in range(_LEVELS_BETWEEN_CHECKS):
                places = self._step(places, values, starts, has_missing)
        reached[walks] = places
        return (reached - self._branch_count).reshape(len(self._roots), rows)

    def _step(self, places: Array, values: Array, starts: Array, has_missing: bool) -> Array:
        at = self.features.take(places)
        at += starts
        tested = values.take(at)
        passes = tested <= self.highs.take(places)
        if self.lows is not None:
            passes &= tested >= self.lows.take(places)
        if self._sets is not None:
            self._sets.decide(places, tested, passes)
        if has_missing:
            passes |= np.isnan(tested) & self.missing_passes.take(places)
        links = places + places
        links += passes
        following: Array = self.children.take(links)
        return following


class _Sets:
    """The sets of all membership branches, as one table of (branch, member) pairs."""

    def __init__(self, trees: Trees) -> None:
        members, codes = np.unique(trees.member_values, return_inverse=True)
        self._members = Lookup(members.astype(np.float64))
        self._stride = len(members) + 1  # a stranger's code of -1 must not reach another branch
        self._pairs = Lookup(trees.member_branches * self._stride + codes)
        self._has_set = np.pad(trees.modes == Mode.MEMBER, (0, trees.leaf_count))

    def decide(self, places: Array, tested: Array, passes: Array) -> None:
        """Overwrite `passes` for the walks that stand at a membership branch."""
        walks = np.flatnonzero(self._has_set.take(places))
        pairs = places[walks] * self._stride + self._members.positions(tested[walks])
        passes[walks] = self._pairs.positions(pairs) >= 0


def _just_below(bounds: Array) -> Array:
    """The largest doubles that are less. None is less than -inf, and none is at most NaN."""
    return np.where(bounds == -np.inf, np.nan, np.nextafter(bounds, -np.inf))


def _rounded_down(bounds: Array, dtype: DType) -> Array:
    """Bounds in `dtype` that admit the same inputs of that dtype."""
    nearest = bounds.astype(dtype)
    return np.where(nearest > bounds, np.nextafter(nearest, -np.inf), nearest)
