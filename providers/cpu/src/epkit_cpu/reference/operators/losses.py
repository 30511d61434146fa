"""Classification losses."""

import numpy as np

from epkit_api.graph import Array, Node
from epkit_cpu.reference.registry import implements


@implements("NegativeLogLikelihoodLoss", widen=True)
def negative_log_likelihood(
    node: Node, log_probabilities: Array, labels: Array, weights: Array | None = None
) -> Array:
    dtype, classes = log_probabilities.dtype, log_probabilities.shape[1]
    ignored = node.attributes.get("ignore_index")
    counted = np.ones(labels.shape, bool) if ignored is None else labels != ignored
    (sample, *position), label = np.nonzero(counted), labels[counted]
    if (wrong := label[(label < 0) | (label >= classes)]).size:
        raise IndexError(f"the label {wrong[0]} is out of range for {classes} classes")
    weight = np.ones(len(label), dtype) if weights is None else weights[label]
    losses = np.zeros(labels.shape, dtype)
    losses[counted] = -log_probabilities[(sample, label, *position)] * weight
    if node.attributes["reduction"] == "none":
        return losses
    divisor = weight.sum(dtype=np.float64) if node.attributes["reduction"] == "mean" else 1
    return np.asarray(losses.sum(dtype=np.float64) / divisor, dtype)


@implements("SoftmaxCrossEntropyLoss", widen=True)
def softmax_cross_entropy(
    node: Node, scores: Array, labels: Array, weights: Array | None = None
) -> tuple[Array, Array]:
    logs = scores - scores.max(1, keepdims=True, initial=-np.inf)
    # The best class's 1 stays out of the sum, where it would swallow a confident sample's loss.
    is_best = logs == 0
    rest = np.exp(logs).sum(1, np.float64, keepdims=True, where=~is_best)
    logs -= np.log1p(rest + (is_best.sum(1, keepdims=True) - 1)).astype(logs.dtype)
    return negative_log_likelihood(node, logs, labels, weights), logs
