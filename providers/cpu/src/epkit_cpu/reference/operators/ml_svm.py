"""Support vector machines."""

import numpy as np

from epkit_api.graph import Array, Node
from epkit_api.ops.ml import DOMAIN
from epkit_api.ops.ml.scores import class_labels
from epkit_api.ops.ml.svm import SupportVectorMachine, read_svm
from epkit_cpu.reference.common.prepared import prepared
from epkit_cpu.reference.common.products import blas_product
from epkit_cpu.reference.ml.coupling import coupled
from epkit_cpu.reference.ml.rows import as_rows, row_blocks
from epkit_cpu.reference.ml.support import support
from epkit_cpu.reference.ml.transforms import logistic, opposed, transformed
from epkit_cpu.reference.registry import implements

_CELLS_PER_BLOCK = 2**20

_labels = prepared(class_labels)


class _Machine:
    def __init__(self, node: Node) -> None:
        self.model = model = read_svm(node)
        self._vectors = model.vectors
        if model.vectors is not None and model.kernel == "RBF":
            # Distances come from a matrix product, which cancels badly far from the origin.
            self._centre = model.vectors.mean(axis=0)
            self._vectors = model.vectors - self._centre
            self._squares = np.square(self._vectors).sum(axis=1)
        self._first, self._second = np.triu_indices(len(model.vectors_per_class), 1)

    def decide(self, x: Array) -> Array:
        decisions: Array = support(self.model, self._similarities(x)) + self.model.rho
        return decisions

    def classify(self, x: Array) -> tuple[Array, Array]:
        """The winning classes, and the scores."""
        model, classes = self.model, len(self.model.vectors_per_class)
        decisions = self.decide(x)
        if not classes:
            return decisions.argmax(axis=1), decisions
        winners = np.where(decisions > 0, self._first, self._second)
        winners += np.arange(len(x))[:, None] * classes
        votes = np.bincount(winners.ravel(), minlength=len(x) * classes).reshape(-1, classes)
        if len(model.prob_a):
            scores = coupled(logistic(-(decisions * model.prob_a + model.prob_b)), classes)
        else:
            # A positive decision votes for the first class, yet exporters expect it second.
            scores = opposed(decisions) if classes == 2 else decisions
        return votes.argmax(axis=1), scores

    def _similarities(self, x: Array) -> Array:
        model, x = self.model, x.astype(np.float64, copy=False)
        if self._vectors is None:
            return x
        if model.kernel == "RBF":
            x = x - self._centre
        result = blas_product(x, self._vectors.T)
        if model.kernel == "RBF":
            result *= -2
            result += self._squares
            result += np.square(x).sum(axis=1, keepdims=True)
            result *= -model.gamma
            np.exp(result, out=result)
        elif model.kernel != "LINEAR":
            result = result * model.gamma + model.coef0
            result = np.tanh(result) if model.kernel == "SIGMOID" else result**model.degree
        return result


_machine = prepared(_Machine)


@implements("SVMRegressor", domain=DOMAIN)
def svm_regressor(node: Node, x: Array) -> Array:
    machine, x = _machine(node), as_rows(x)
    scores = np.empty((len(x), 1))
    for block in _blocks(machine.model, x):
        scores[block] = machine.decide(x[block])
    if node.attributes["one_class"]:
        scores = np.where(scores > 0, 1.0, -1.0)
    return transformed(scores, machine.model.transform).astype(np.float32)


@implements("SVMClassifier", domain=DOMAIN)
def svm_classifier(node: Node, x: Array) -> tuple[Array, Array]:
    machine, x = _machine(node), as_rows(x)
    winners, scores = np.empty(len(x), np.int64), np.empty((len(x), machine.model.width))
    for block in _blocks(machine.model, x):
        winners[block], scores[block] = machine.classify(x[block])
    return _labels(node)[winners], transformed(scores, machine.model.transform).astype(np.float32)


def _blocks(model: SupportVectorMachine, x: Array) -> list[slice]:
    if x.shape[1] != model.feature_count:
        raise ValueError(f"it takes {model.feature_count} features, but the input has {x.shape[1]}")
    cost = x.shape[1] + model.coefficients.shape[1] + len(model.vectors_per_class) ** 2
    return list(row_blocks(len(x), cost, _CELLS_PER_BLOCK))
