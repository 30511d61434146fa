"""The attributes of small tree ensembles."""

import operator

import numpy as np

ML = {"domain": "ai.onnx.ml"}
TESTS = {
    "BRANCH_LEQ": operator.le,
    "BRANCH_LT": operator.lt,
    "BRANCH_GTE": operator.ge,
    "BRANCH_GT": operator.gt,
    "BRANCH_EQ": operator.eq,
    "BRANCH_NEQ": operator.ne,
}


def stump(**changes):
    """One tree: feature 0 <= 0.5 leads to node 1, and anything else to node 2."""
    return {
        "nodes_treeids": [0, 0, 0],
        "nodes_nodeids": [0, 1, 2],
        "nodes_featureids": [0, 0, 0],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
        "nodes_values": [0.5, 0.0, 0.0],
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        **ML,
        **changes,
    }


def votes(prefix, *entries):
    """Each entry is a tree, a node, a target and a weight."""
    names = [f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    return dict(zip(names, map(list, zip(*entries, strict=True)), strict=True))


def indicator(**changes):
    """A regressor that gives 1 where its test is true."""
    return stump(**{"n_targets": 1, **votes("target", (0, 1, 0, 1.0), (0, 2, 0, 0.0)), **changes})


def random_forest(prefix, targets, *, trees=12, one_vote=False):
    """Unbalanced trees with every mode, and thresholds that small integers hit exactly."""
    rng, nodes, entries = np.random.default_rng(trees), [], []
    for tree in range(trees):
        count, index = 1, 0
        while index < count:
            if index == 0 or (count < 40 and rng.random() < 0.6):
                test = rng.choice(list(TESTS)), int(rng.integers(4)), float(rng.integers(-2, 3))
                nodes.append((tree, index, *test, count, count + 1))
                count += 2
            else:
                nodes.append((tree, index, "LEAF", 0, 0.0, 0, 0))
                chosen = [tree % targets] if one_vote else np.flatnonzero(rng.random(targets) < 0.7)
                entries += [(tree, index, int(target), rng.normal()) for target in chosen]
            index += 1
    fields = "treeids nodeids modes featureids values truenodeids falsenodeids".split()
    columns = zip(fields, zip(*nodes, strict=True), strict=True)
    return {f"nodes_{name}": list(column) for name, column in columns} | votes(prefix, *entries)
