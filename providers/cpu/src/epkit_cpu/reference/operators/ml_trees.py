"""Tree ensembles."""

import numpy as np

from epkit_api.graph import Array, DType, Node
from epkit_api.ops.ml import DOMAIN
from epkit_api.ops.ml.forest import read_forest
from epkit_api.ops.ml.scores import class_labels
from epkit_cpu.reference.common.prepared import prepared
from epkit_cpu.reference.ml.descent import Descent
from epkit_cpu.reference.ml.rows import as_rows, row_blocks
from epkit_cpu.reference.ml.tally import Tally
from epkit_cpu.reference.ml.transforms import opposed, transformed
from epkit_cpu.reference.registry import implements

_WALKS_PER_BLOCK = 2**15  # their state stays in the cache
_CELLS_PER_WALK = 16  # with more cells to a leaf than this, the tally sets a block's size


class _Ensemble:
    def __init__(self, node: Node) -> None:
        self.forest = read_forest(node)
        self._least_features = self.forest.least_features
        self._tally = Tally(self.forest)
        self._descents: dict[DType, Descent] = {}

    def scores(self, x: Array) -> Array:
        """The aggregated votes and the base values, in float64."""
        forest, x = self.forest, as_rows(x)
        if x.shape[1] < self._least_features:
            least, given = self._least_features, x.shape[1]
            raise ValueError(f"its trees need at least {least} features, but the input has {given}")
        dtype = np.promote_types(x.dtype, np.float32)
        if dtype not in self._descents:
            self._descents[dtype] = Descent(forest.trees, dtype)
        descent = self._descents[dtype]
        scores = np.empty((len(x), forest.target_count))
        cost = len(forest.trees.roots) * (1 + self._tally.cells_per_leaf // _CELLS_PER_WALK)
        for block in row_blocks(len(x), cost, _WALKS_PER_BLOCK):
            scores[block] = self._tally.scores(descent.leaves(x[block].astype(dtype, copy=False)))
        if len(forest.base_values):
            scores += forest.base_values
        return scores


class _Classifier(_Ensemble):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.labels = class_labels(node)
        self._has_one_score = self.forest.has_one_score
        self._is_probability = self.forest.is_probability

    def class_scores(self, x: Array) -> Array:
        # Rounding to the weights' precision keeps a tie, such as five of ten trees, a tie.
        scores = self.scores(x).astype(self.forest.votes.weights.dtype, copy=False)
        if not self._has_one_score:
            return scores
        score = scores[:, :1]
        return np.concatenate([1 - score, score], 1) if self._is_probability else opposed(score)


_ensemble = prepared(_Ensemble)
_classifier = prepared(_Classifier)


@implements("TreeEnsemble", "TreeEnsembleRegressor", domain=DOMAIN)
def tree_regressor(node: Node, x: Array) -> Array:
    ensemble = _ensemble(node)
    scores = transformed(ensemble.scores(x), ensemble.forest.transform)
    return scores.astype(x.dtype if node.op_type == "TreeEnsemble" else np.float32, copy=False)


@implements("TreeEnsembleClassifier", domain=DOMAIN)
def tree_classifier(node: Node, x: Array) -> tuple[Array, Array]:
    classifier = _classifier(node)
    scores = classifier.class_scores(x)
    results = transformed(scores, classifier.forest.transform).astype(np.float32, copy=False)
    return classifier.labels[scores.argmax(axis=1)], results
