"""Class probabilities from those of pairs of classes.

This is the second method of Wu, Lin and Weng: minimize p'Qp over the p that sum to 1. The solver's
limits are libsvm's, because a trained model's probabilities are those at which it stops.
"""

import numpy as np

from epkit_api.graph import Array

_LEAST_PROBABILITY = 1e-7
_TOLERANCE = 0.005
_MOST_SWEEPS = 100


def coupled(first_wins: Array, classes: int) -> Array:
    """[rows, classes] from [rows, pairs], with the pairs in the order (0, 1), (0, 2), (1, 2)."""
    first, second = np.triu_indices(classes, 1)
    wins = np.zeros((len(first_wins), classes, classes))
    wins[:, first, second] = first_wins.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    wins[:, second, first] = 1 - wins[:, first, second]
    q = -wins * wins.transpose(0, 2, 1)
    diagonal = np.arange(classes)
    q[:, diagonal, diagonal] = np.square(wins).sum(axis=1)
    result = np.full((len(q), classes), 1 / classes)
    result[np.isnan(first_wins).any(axis=1)] = np.nan
    rows = np.arange(len(q))
    for _ in range(max(_MOST_SWEEPS, classes)):
        p = result[rows]
        gradient = np.einsum("rij,rj->ri", q, p)
        spread = np.abs(gradient - (p * gradient).sum(axis=1, keepdims=True)).max(axis=1)
        unsettled = spread >= _TOLERANCE / classes
        if not unsettled.any():
            break
        rows, q = rows[unsettled], q[unsettled]
        result[rows] = _sweep(q, p[unsettled], gradient[unsettled])
    return result


def _sweep(q: Array, p: Array, gradient: Array) -> Array:
    """Improve each class's probability in turn, keeping `gradient` equal to Qp."""
    for index in range(p.shape[1]):
        step = ((p * gradient).sum(axis=1) - gradient[:, index]) / q[:, index, index]
        p[:, index] += step
        total = 1 + step[:, None]
        p, gradient = p / total, (gradient + step[:, None] * q[:, index]) / total
    return p
