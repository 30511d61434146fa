"""The scores of a tree ensemble."""

import numpy as np

from epkit_api import Array, Node
from epkit_api.dims import minimum
from epkit_api.lowering import FLOAT, dense
from epkit_api.ops.ml.forest import Forest
from epkit_api.toolkit.views import View
from epkit_cpu.lowering.classical.sweeps import sweep_of
from epkit_cpu.lowering.emitter import CpuEmitter
from epkit_cpu.lowering.operators import lowers
from epkit_cpu.lowering.stand_ins import DOMAIN
from epkit_cpu.reference.ml.descent import Descent

_BLOCK_ROWS, _BLOCK_CELLS = 128, 4096


@lowers("ForestScores", domain=DOMAIN)
def forest_scores(builder: CpuEmitter, node: Node) -> None:
    forest: Forest = node.attributes["forest"]
    x, output = dense(builder, builder.view(node.reads[0])), builder.new(builder.shape(node.output))
    targets, trees = builder.facts.estimate(output.shape[1]), forest.trees
    with np.errstate(all="ignore"):
        descent = Descent(trees, x.dtype)
    first_votes, votes = _votes(forest)
    base_values = np.zeros(forest.target_count)
    base_values += forest.base_values if len(forest.base_values) else 0
    block_rows = min(_BLOCK_ROWS, max(1, _BLOCK_CELLS // targets))
    builder.emit(
        "forest",
        input=x,
        output=output,
        branches=View.of(_branches(descent)),
        lows=None if descent.lows is None else View.of(descent.lows),
        wide_highs=None if x.dtype == FLOAT else View.of(descent.highs),
        roots=View.of(trees.roots.astype(np.int32)),
        first_votes=View.of(first_votes),
        votes=View.of(votes),
        base_values=View.of(base_values),
        rows=x.shape[0],
        features=x.shape[1],
        targets=targets,
        trees=len(trees.roots),
        first_leaf=len(trees.modes),
        block_rows=block_rows,
        divisor=max(1, len(trees.roots)) if forest.aggregate == "AVERAGE" else 1,
        sums=builder.scratch(2 * minimum(x.shape[0], block_rows) * targets),
        sweep=sweep_of(builder, forest, descent, x.shape[0]),
    )
    builder.set(node.output, output)


def _branches(descent: Descent) -> Array:
    """As the kernel's TreeBranches."""
    features = (2 * descent.features + descent.missing_passes).astype(np.uint32)
    children = descent.children.reshape(-1, 2).astype(np.uint32)
    highs = descent.highs if descent.highs.dtype == FLOAT else np.zeros(len(features), FLOAT)
    return np.column_stack([highs.view(np.uint32), features, children])


def _votes(forest: Forest) -> tuple[Array, Array]:
    """Where each leaf's votes start, and the kernel's TreeVotes."""
    votes = forest.votes
    counted = np.flatnonzero(votes.weights)
    order = counted[np.argsort(votes.leaves[counted], kind="stable")]
    firsts = np.searchsorted(votes.leaves[order], np.arange(forest.trees.leaf_count + 1))
    columns = votes.weights[order].view(np.int32), votes.targets[order].astype(np.int32)
    return firsts.astype(np.int32), np.column_stack(columns)
