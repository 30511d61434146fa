"""Linear classifiers and regressors."""

import numpy as np

from epkit_api.graph import Array, Node
from epkit_api.ops.ml import DOMAIN
from epkit_api.ops.ml.linear import LinearModel, read_linear_model
from epkit_api.ops.ml.scores import class_labels
from epkit_cpu.reference.common.prepared import prepared
from epkit_cpu.reference.common.products import blas_product
from epkit_cpu.reference.ml.rows import as_rows
from epkit_cpu.reference.ml.transforms import opposed, transformed
from epkit_cpu.reference.registry import implements

_model = prepared(read_linear_model)
_labels = prepared(class_labels)


@implements("LinearRegressor", domain=DOMAIN)
def linear_regressor(node: Node, x: Array) -> Array:
    model = _model(node)
    return transformed(_scores(model, x), model.transform).astype(np.float32, copy=False)


@implements("LinearClassifier", domain=DOMAIN)
def linear_classifier(node: Node, x: Array) -> tuple[Array, Array]:
    model = _model(node)
    scores = _scores(model, x)
    if scores.shape[1] < model.width:
        scores = opposed(scores)
    results = transformed(scores, model.transform).astype(np.float32, copy=False)
    return _labels(node)[scores.argmax(axis=1)], results


def _scores(model: LinearModel, x: Array) -> Array:
    x = as_rows(x)
    features = x.shape[1]
    counts = {len(model.coefficients) // count: count for count in model.score_counts}
    if features not in counts:
        wanted = " or ".join(map(str, counts))
        raise ValueError(f"it takes {wanted} features, but the input has {features}")
    scores = blas_product(x, model.coefficients.reshape(counts[features], features).T)
    if len(model.intercepts):
        scores += model.intercepts
    return scores
