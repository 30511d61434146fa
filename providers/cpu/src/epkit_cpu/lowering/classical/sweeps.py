"""Laying out a forest for the kernel that tests every branch for a block of rows at once."""

import math
from typing import Any, NamedTuple

import numpy as np

from epkit_api import Array
from epkit_api.dims import Dim, minimum
from epkit_api.lowering import FLOAT, View
from epkit_api.ops.ml.forest import Forest, Trees
from epkit_cpu.lowering.emitter import CpuEmitter
from epkit_cpu.reference.ml.descent import Descent

_NARROWEST = 8  # with fewer lanes, no instruction picks the leaves' weights

# In cycles, roughly. A sweep's are for all its rows.
_PER_BRANCH, _PER_TALLY, _PER_VECTOR_OF_WEIGHTS = 6, 20, 6
_PER_FEATURE_READ, _PER_WALK, _PER_LEVEL = 1.5, 10, 5


class _Order(NamedTuple):
    """Each tree's leaves are numbered from 0, with those that pass a test before the others."""

    owners: Array
    """For each place, its tree. The next three are for each place too."""
    depths: Array
    firsts: Array
    leaves: Array


def sweep_of(
    builder: CpuEmitter, forest: Forest, descent: Descent, rows: Dim
) -> dict[str, Any] | None:
    """The kernel's Sweep argument, unless walking is always faster, or trees share parts."""
    trees, lanes = forest.trees, builder.library.lanes
    block = builder.library.constant("SWEEP_VECTORS") * lanes
    most = min(rows, block) if isinstance(rows, int) else block
    if lanes < _NARROWEST or not len(trees.modes) or not _is_in_floats(descent):
        return None
    cycles, walk = _PER_BRANCH * len(trees.modes), _cycles_to_walk(trees)
    if cycles > most * walk or not _is_disjoint(trees):
        return None
    order = _order_of(trees, descent)
    leaves, votes = order.leaves[trees.roots], forest.votes
    voters = votes.leaves + len(trees.modes)
    tallies, tally_of = np.unique(
        order.owners[voters] * forest.target_count + votes.targets, return_inverse=True
    )
    owners, targets = np.divmod(tallies, forest.target_count)
    columns = np.unique(trees.features, return_counts=True)[0]  # the plain form imports numpy.ma
    cycles += _PER_TALLY * len(tallies) + _PER_VECTOR_OF_WEIGHTS * leaves[owners].sum() // lanes
    least = math.ceil((cycles + _PER_FEATURE_READ * block * len(columns)) / walk)
    cells = (np.cumsum(leaves[owners]) - leaves[owners])[tally_of] + order.firsts[voters]
    if least > most or (np.bincount(cells) > 1).any():  # two weights as one would round
        return None
    weights = np.zeros(leaves[owners].sum() + lanes, FLOAT)
    weights[cells] = votes.weights
    return {
        "trees": _table(leaves, np.bincount(owners, minlength=len(leaves))),
        "branches": _branches(trees, descent, order, columns),
        "targets": _table(targets),
        "weights": View.of(weights),
        "columns": _table(columns),
        "column_count": len(columns),
        "least_rows": least,
        "work": builder.scratch(
            minimum(rows // least, 1) * block * (len(columns) + 2 * forest.target_count)
        ),
    }


def _is_in_floats(descent: Descent) -> bool:
    """A double is at most a float just if it still is when rounded up to one."""
    if descent.highs.dtype == FLOAT:
        return True
    with np.errstate(over="ignore"):
        return descent.lows is None and bool((descent.highs.astype(FLOAT) == descent.highs).all())


def _cycles_to_walk(trees: Trees) -> float:
    count = len(trees.roots)
    return count * (_PER_WALK + _PER_LEVEL * math.log2(1 + len(trees.modes) / count))


def _is_disjoint(trees: Trees) -> bool:
    places = len(trees.modes) + trees.leaf_count
    return bool((np.bincount(np.append(trees.children, trees.roots), minlength=places) == 1).all())


def _order_of(trees: Trees, descent: Descent) -> _Order:
    fail, success = descent.children.reshape(-1, 2).T
    order = _Order._make(np.zeros((len(_Order._fields), len(fail)), np.int64))
    order.leaves[len(trees.modes) :] = 1
    levels, places = [], trees.roots
    while len(branches := places[places < len(trees.modes)]):
        levels.append(branches)
        places = np.append(success[branches], fail[branches])
    for level in reversed(levels):
        order.leaves[level] = order.leaves[success[level]] + order.leaves[fail[level]]
    order.owners[trees.roots] = np.arange(len(trees.roots))
    for depth, level in enumerate(levels, 1):
        for children, skipped in ((success[level], 0), (fail[level], order.leaves[success[level]])):
            order.owners[children], order.depths[children] = order.owners[level], depth
            order.firsts[children] = order.firsts[level] + skipped
    return order


def _branches(trees: Trees, descent: Descent, order: _Order, columns: Array) -> View:
    """As the kernel's SweptBranches."""
    count = len(trees.modes)
    at = np.lexsort((order.depths[:count], order.firsts[:count], order.owners[:count]))
    highs = descent.highs.astype(FLOAT, copy=False)
    lows = highs if descent.lows is None else descent.lows
    return _table(
        highs[at].view(np.int32),
        lows[at].view(np.int32),
        np.searchsorted(columns, trees.features[at]),
        descent.missing_passes[at],
        order.firsts[at],
        order.firsts[descent.children[2 * at]],
    )


def _table(*columns: Array) -> View:
    return View.of(np.column_stack(columns).astype(np.int32))
