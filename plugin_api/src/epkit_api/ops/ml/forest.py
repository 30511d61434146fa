"""One form for the trees of TreeEnsemble, TreeEnsembleClassifier and TreeEnsembleRegressor."""

import weakref
from collections.abc import Mapping
from enum import IntEnum
from itertools import repeat

import numpy as np

from epkit_api.graph import Array, Node
from epkit_api.ops.ml.scores import class_labels, post_transform
from epkit_api.ops.semantics.tables import FLOAT, INT64, choice, refuse, sized_table, table
from epkit_api.records import dataclass

_AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")
_LEAF = -1
_UNKNOWN = -2


class Mode(IntEnum):
    """The test at a branch, numbered as in TreeEnsemble."""

    LEQ = 0
    LT = 1
    GTE = 2
    GT = 3
    EQ = 4
    NEQ = 5
    MEMBER = 6


_MODES_BY_NAME = {"LEAF": _LEAF} | {
    f"BRANCH_{mode.name}": mode.value for mode in Mode if mode != Mode.MEMBER
}


@dataclass(frozen=True, kw_only=True)
class Trees:
    """Trees without cycles, which may share subtrees.

    Places are numbered across all trees, the branches first: leaf `i` is place `len(modes) + i`.
    """

    roots: Array
    leaf_count: int
    modes: Array
    features: Array
    thresholds: Array
    children: Array
    """For each branch, the places that follow if its test is false, and if it is true."""
    missing_is_true: Array
    member_branches: Array
    member_values: Array
    """With `member_branches`, one entry for each member of each branch's set."""


@dataclass(frozen=True)
class Votes:
    """Each entry gives a weight to one target, in the rows that reach one leaf."""

    leaves: Array
    targets: Array
    weights: Array


@dataclass(frozen=True, kw_only=True)
class Forest:
    trees: Trees
    votes: Votes
    target_count: int
    base_values: Array
    """None, one for all targets, or one for each."""
    aggregate: str
    transform: str

    @property
    def least_features(self) -> int:
        return int(self.trees.features.max(initial=-1)) + 1

    @property
    def has_one_score(self) -> bool:
        """Exporters give two classes one score: it is filed under class 0, but favours class 1."""
        return self.target_count == 2 and not self.votes.targets.any()

    @property
    def is_probability(self) -> bool:
        """Of that one score, on which the specification is silent. Otherwise it is a margin."""
        return self.transform in ("NONE", "PROBIT") and not (self.votes.weights < 0).any()


_checked: dict[tuple[str, int], tuple[Mapping[str, object], Forest]] = {}
"""By the operator and the id of its attributes, which are held so that no others take it."""


def check_forest(node: Node) -> Forest:
    """It is kept for the next `read_forest`, or until the node's graph dies."""
    forest, key = read_forest(node), (node.op_type, id(node.attributes))
    _checked[key] = node.attributes, forest
    weakref.finalize(next(iter(node.writes), node), _checked.pop, key, None)
    return forest


def read_forest(node: Node) -> Forest:
    if kept := _checked.pop((node.op_type, id(node.attributes)), None):
        return kept[1]
    classifies = node.op_type == "TreeEnsembleClassifier"
    if node.op_type == "TreeEnsemble":
        trees, votes = _read_by_position(node)
    else:
        trees, votes = _read_by_id(node, "class" if classifies else "target")
    _check_acyclic(node, trees)
    if (trees.features < 0).any():
        refuse(node, f"a branch tests feature {trees.features.min()}")
    if classifies:
        count = len(class_labels(node))
    else:
        count = node.attributes.get("n_targets", int(votes.targets.max(initial=0)) + 1)
    if count < 1:
        refuse(node, f"'n_targets' must be positive, but is {count}")
    _check_range(node, votes.targets, count, "a leaf votes for target")
    return Forest(
        trees=trees,
        votes=_without_repeats(votes) if count == 1 else votes,
        target_count=count,
        base_values=_reals(node, "base_values", 0, 1, count),
        aggregate="SUM" if classifies else choice(node, "aggregate_function", _AGGREGATES),
        transform=post_transform(node),
    )


def _read_by_position(node: Node) -> tuple[Trees, Votes]:
    """TreeEnsemble's layout: branches and leaves in separate lists, which links index."""
    modes = table(node, "nodes_modes", INT64)
    count = len(modes)
    _check_range(node, modes, len(Mode), "a branch has mode")
    weights = table(node, "leaf_weights", FLOAT)
    roots = table(node, "tree_roots", INT64)
    _check_range(node, roots, count, "a tree's root is node")
    children = []
    for side in ("false", "true"):
        links = sized_table(node, f"nodes_{side}nodeids", INT64, count)
        to_leaf = sized_table(node, f"nodes_{side}leafs", INT64, count) != 0
        _check_range(node, links[to_leaf], len(weights), "a branch leads to leaf")
        _check_range(node, links[~to_leaf], count, "a branch leads to node")
        children.append(links + count * to_leaf)
    member_branches, member_values = _member_sets(node, np.flatnonzero(modes == Mode.MEMBER))
    trees = Trees(
        roots=roots,
        leaf_count=len(weights),
        modes=modes,
        features=sized_table(node, "nodes_featureids", INT64, count),
        thresholds=sized_table(node, "nodes_splits", FLOAT, count),
        children=np.stack(children, axis=1),
        missing_is_true=_missing_is_true(node, count),
        member_branches=member_branches,
        member_values=member_values,
    )
    targets = sized_table(node, "leaf_targetids", INT64, len(weights))
    return trees, Votes(np.arange(len(weights)), targets, weights)


def _member_sets(node: Node, branches: Array) -> tuple[Array, Array]:
    values = table(node, "membership_values", FLOAT)
    ends = np.isnan(values)
    sets = np.cumsum(ends)[~ends]
    count = max(int(ends.sum()), int(sets.max(initial=-1)) + 1)
    if count != len(branches):
        refuse(node, f"'membership_values' must hold {len(branches)} sets, but holds {count}")
    return branches[sets], values[~ends]


def _read_by_id(node: Node, prefix: str) -> tuple[Trees, Votes]:
    """The older layout: one list of nodes, each known by its tree's id and its own."""
    tree_ids = table(node, "nodes_treeids", INT64)
    count = len(tree_ids)
    directory = _Directory(node, tree_ids, sized_table(node, "nodes_nodeids", INT64, count))
    modes = _named_modes(node, count)
    branches, leaves = np.flatnonzero(modes != _LEAF), np.flatnonzero(modes == _LEAF)
    places = np.empty(count, np.int64)
    places[np.concatenate([branches, leaves])] = np.arange(count)
    links = [sized_table(node, f"nodes_{side}nodeids", INT64, count) for side in ("false", "true")]
    children = np.stack(
        [directory.find(tree_ids[branches], ids[branches], "a branch leads to") for ids in links], 1
    )
    # A tree's root is the first of its nodes that nothing leads to.
    orphans = np.flatnonzero(np.bincount(children.ravel(), minlength=count) == 0)
    roots = orphans[np.unique(tree_ids[orphans], return_index=True)[1]]
    trees = Trees(
        roots=places[roots],
        leaf_count=len(leaves),
        modes=modes[branches],
        features=sized_table(node, "nodes_featureids", INT64, count)[branches],
        thresholds=_reals(node, "nodes_values", count)[branches],
        children=places[children],
        missing_is_true=_missing_is_true(node, count)[branches],
        member_branches=np.empty(0, np.int64),
        member_values=np.empty(0, np.float32),
    )
    targets = table(node, f"{prefix}_ids", INT64)
    voters = directory.find(
        sized_table(node, f"{prefix}_treeids", INT64, len(targets)),
        sized_table(node, f"{prefix}_nodeids", INT64, len(targets)),
        "a weight belongs to",
    )
    weights = _reals(node, f"{prefix}_weights", len(targets))
    # Some exporters give branches weights as well, but no row ends there.
    counted = modes[voters] == _LEAF
    return trees, Votes(places[voters[counted]] - len(branches), targets[counted], weights[counted])


class _Directory:
    """Finds nodes in their list by tree id and node id."""

    def __init__(self, node: Node, tree_ids: Array, node_ids: Array) -> None:
        self._node = node
        keys = self._keys(tree_ids, node_ids)
        self._order = np.argsort(keys, kind="stable")
        self._sorted = keys[self._order]
        repeated = self._order[1:][np.diff(self._sorted) == 0]
        if len(repeated):
            first = repeated[0]
            refuse(node, f"tree {tree_ids[first]} has two nodes with the id {node_ids[first]}")

    def find(self, tree_ids: Array, node_ids: Array, subject: str) -> Array:
        keys = self._keys(tree_ids, node_ids)
        at = np.searchsorted(self._sorted, keys)
        found = at < len(self._sorted)
        found[found] = self._sorted[at[found]] == keys[found]
        if not found.all():
            first = found.argmin()
            where = f"node {node_ids[first]} of tree {tree_ids[first]}"
            refuse(self._node, f"{subject} {where}, which does not exist")
        return self._order[at]

    def _keys(self, tree_ids: Array, node_ids: Array) -> Array:
        if any((ids != ids.astype(np.int32)).any() for ids in (tree_ids, node_ids)):
            refuse(self._node, "the ids of trees and nodes must fit in 32 bits")
        keys: Array = (tree_ids << 32) + node_ids
        return keys


def _named_modes(node: Node, count: int) -> Array:
    names = node.attributes.get("nodes_modes", ())
    if len(names) != count:
        refuse(node, f"'nodes_modes' must have {count} entries, but has {len(names)}")
    modes = np.fromiter(map(_MODES_BY_NAME.get, names, repeat(_UNKNOWN)), np.int8, count)
    if (modes == _UNKNOWN).any():
        known = ", ".join(_MODES_BY_NAME)
        refuse(node, f"a node has mode {names[modes.argmin()]!r}, expected one of {known}")
    return modes


def _missing_is_true(node: Node, count: int) -> Array:
    flags = sized_table(node, "nodes_missing_value_tracks_true", INT64, 0, count)
    return flags.astype(bool) if len(flags) else np.zeros(count, bool)


def _reals(node: Node, name: str, *sizes: int) -> Array:
    """Floats from a list, or from the tensor that may stand in for it to hold doubles."""
    tensor = f"{name}_as_tensor"
    return sized_table(node, tensor if tensor in node.attributes else name, FLOAT, *sizes)


def _without_repeats(votes: Votes) -> Votes:
    """Count a vote once if a single-target model lists it several times in a row.

    To report the leaf that a row reaches, skl2onnx lists the leaf's id once for each class.
    """
    new = np.ones(len(votes.leaves), bool)
    new[1:] = (np.diff(votes.leaves) != 0) | (votes.weights[1:] != votes.weights[:-1])
    return Votes(votes.leaves[new], votes.targets[new], votes.weights[new])


def _check_range(node: Node, indices: Array, count: int, subject: str) -> None:
    stray = indices[(indices < 0) | (indices >= count)]
    if len(stray):
        refuse(node, f"{subject} {stray[0]}, but there are only {count}")


def _check_acyclic(node: Node, trees: Trees) -> None:
    """Peel off the branches that nothing leads to, level by level. A cycle is never peeled."""
    count = len(trees.modes)
    parents = np.bincount(trees.children.ravel(), minlength=count)[:count]
    level = np.flatnonzero(parents == 0)
    while len(level):
        below = trees.children[level].ravel()
        below, links = np.unique(below[below < count], return_counts=True)
        parents[below] -= links
        level = below[parents[below] == 0]
    if parents.any():
        refuse(node, "a tree has a cycle: one of its branches leads back to itself")
