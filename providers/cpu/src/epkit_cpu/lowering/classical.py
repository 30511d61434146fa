"""Spelling out the operators of ai.onnx.ml in nodes that have kernels.

One row through such a model takes microseconds, so a single step in Python would outweigh the rest.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from epkit_api import Array, Graph, Node, TensorType, Value
from epkit_api.dims import Facts, Shape, at_least
from epkit_api.graph import DType
from epkit_api.lowering import Decline
from epkit_api.ops.ml import DOMAIN as ML
from epkit_api.ops.ml.forest import Forest, Mode, read_forest
from epkit_api.ops.ml.linear import read_linear_model
from epkit_api.ops.ml.scores import class_labels, post_transform
from epkit_api.ops.semantics.tables import FLOAT, INT64, table
from epkit_api.toolkit.staging import is_sized
from epkit_cpu.lowering.stand_ins import DOMAIN, stand_in

_TRANSFORMS = {"NONE": "Identity", "LOGISTIC": "Sigmoid", "SOFTMAX": "Softmax"}


class _Speller:
    """Collects the nodes that stand for one whose input is [rows, features] of float32."""

    def __init__(self, node: Node, facts: Facts) -> None:
        self.node, self.facts, self.x = node, facts, node.reads[0]
        if self.x.dtype != FLOAT or len(self.x.shape or ()) != 2:
            raise Decline("it spells out only models of float32 matrices")
        self.rows, self.features = self.x.shape or ()
        self.nodes: list[Node] = []

    def add(self, op_type: str, inputs: list[Value | Array], result: Value, **more: Any) -> Value:
        values = [v if isinstance(v, Value) else Value.of(self.node.name, v) for v in inputs]
        self.nodes.append(stand_in(self.node, op_type, list(values), result, **more))
        return result

    def new(self, *row: Any, dtype: DType = FLOAT) -> Value:
        shape: Shape = (self.rows, *row)
        return Value(self.node.name, TensorType(dtype, shape))


def spelled_out(graph: Graph, facts: Facts) -> Graph:
    replacements: dict[Node, list[Node]] = {}
    for node in graph.nodes:
        spell = SPELLINGS.get(node.op_type) if node.domain == ML else None
        if spell and None not in node.outputs and all(is_sized(v, facts) for v in node.reads):
            try:
                speller = _Speller(node, facts)
                spell(speller)
            except Decline:
                continue
            replacements[node] = speller.nodes
    return graph.rewritten(replacements)


def _trees(speller: _Speller) -> None:
    node, forest = speller.node, read_forest(speller.node)
    needed = max(1, forest.least_features)
    if not _has_kernel(forest) or not speller.facts.assume(at_least(speller.features, needed)):
        raise Decline("the forest has no kernel")
    has_one_score = node.op_type == "TreeEnsembleClassifier" and forest.has_one_score
    scores = speller.new(1 if has_one_score else forest.target_count)
    speller.add("ForestScores", [speller.x], scores, forest=forest)
    speller.nodes[-1] = replace(speller.nodes[-1], domain=DOMAIN)
    _finish(speller, _paired(speller, scores, forest.is_probability) if has_one_score else scores)


def _has_kernel(forest: Forest) -> bool:
    return (
        forest.aggregate in ("SUM", "AVERAGE")
        and forest.votes.weights.dtype == FLOAT
        and not (forest.trees.modes == Mode.MEMBER).any()
        and forest.least_features < 2**31
    )


def _linear(speller: _Speller) -> None:
    model = read_linear_model(speller.node)
    count, *others = model.score_counts
    if others or model.coefficients.dtype != FLOAT or not len(model.coefficients):
        raise Decline("it spells out only plain linear models of float32")
    weights = np.ascontiguousarray(model.coefficients.reshape(count, -1).T)
    scores = speller.add("MatMul", [speller.x, weights], speller.new(count))
    if len(model.intercepts):
        scores = speller.add("Add", [scores, model.intercepts], speller.new(count))
    _finish(speller, _paired(speller, scores, False) if count < model.width else scores)


def _paired(speller: _Speller, score: Value, is_probability: bool) -> Value:
    """Two classes' scores from the second's."""
    pair = speller.add("Mul", [score, np.array([-1, 1], FLOAT)], speller.new(2))
    if not is_probability:
        return pair
    return speller.add("Add", [pair, np.array([1, 0], FLOAT)], speller.new(2))


def _finish(speller: _Speller, scores: Value) -> None:
    node, transform = speller.node, post_transform(speller.node)
    is_classifier = node.op_type.endswith("Classifier")
    if transform not in _TRANSFORMS or len(node.outputs) != 1 + is_classifier:
        raise Decline("it has no such transform of scores")
    if is_classifier:
        best = speller.new(dtype=INT64)
        speller.add("ArgMax", [scores], best, axis=1, keepdims=0, select_last_index=0)
        speller.add("Gather", [class_labels(node), best], node.output, axis=0)
    speller.add(_TRANSFORMS[transform], [scores], node.writes[-1], axis=1)


def _scaler(speller: _Speller) -> None:
    offset, scale = (table(speller.node, name, FLOAT) for name in ("offset", "scale"))
    if not {len(offset), len(scale)} <= {1, speller.features}:
        raise Decline("the offsets and scales do not fit the features")
    centred = speller.add("Sub", [speller.x, offset], speller.new(speller.features))
    speller.add("Mul", [centred, scale], speller.node.output)


SPELLINGS: dict[str, Callable[[_Speller], None]] = {
    "LinearClassifier": _linear,
    "LinearRegressor": _linear,
    "Scaler": _scaler,
    "TreeEnsemble": _trees,
    "TreeEnsembleClassifier": _trees,
    "TreeEnsembleRegressor": _trees,
}
