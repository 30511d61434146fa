"""The `post_transform` of a model's scores."""

import numpy as np

from epkit_api.graph import Array

_NEGLIGIBLE = 1e-7  # SOFTMAX_ZERO takes smaller scores for zero, as other runtimes do

# Acklam's rational approximation of the normal quantile, good to a relative 1.2e-9.
_TAIL_BELOW = 0.02425
_CENTRE = (
    (-3.969683028665376e1, 2.209460984245205e2, -2.759285104469687e2,
     1.383577518672690e2, -3.066479806614716e1, 2.506628277459239),
    (-5.447609879822406e1, 1.615858368580409e2, -1.556989798598866e2,
     6.680131188771972e1, -1.328068155288572e1, 1.0),
)  # fmt: skip
_TAIL = (
    (-7.784894002430293e-3, -3.223964580411365e-1, -2.400758277161838,
     -2.549732539343734, 4.374664141464968, 2.938163982698783),
    (7.784695709041462e-3, 3.224671290700398e-1, 2.445134137142996, 3.754408661907416, 1.0),
)  # fmt: skip


def transformed(scores: Array, transform: str) -> Array:
    """Transform [rows, scores]. The result may be wider than the scores' dtype."""
    if transform == "NONE":
        return scores
    return _TRANSFORMS[transform](scores)


def opposed(margins: Array) -> Array:
    """Two classes' scores from one column, which favours the second class where it is positive."""
    return np.concatenate([-margins, margins], axis=1)


def logistic(scores: Array) -> Array:
    result: Array = 1 / (1 + np.exp(-scores))
    return result


def _softmax(scores: Array) -> Array:
    powers = np.exp(scores - scores.max(axis=1, keepdims=True))
    result: Array = powers / powers.sum(axis=1, keepdims=True)
    return result


def _softmax_zero(scores: Array) -> Array:
    """A softmax over the scores that are not zero. The others stay zero."""
    zero = np.abs(scores) <= _NEGLIGIBLE
    return np.where(zero, 0, _softmax(np.where(zero, -np.inf, scores)))


def _probit(scores: Array) -> Array:
    p = scores.astype(np.float64)
    offset, tail = p - 0.5, np.minimum(p, 1 - p)
    inner = offset * np.polyval(_CENTRE[0], offset**2) / np.polyval(_CENTRE[1], offset**2)
    root = np.sqrt(-2 * np.log(tail))
    outer = np.where(tail == 0, np.inf, np.polyval(_TAIL[0], root) / np.polyval(_TAIL[1], root))
    return np.where(tail < _TAIL_BELOW, np.copysign(outer, offset), inner)


_TRANSFORMS = {
    "LOGISTIC": logistic,
    "SOFTMAX": _softmax,
    "SOFTMAX_ZERO": _softmax_zero,
    "PROBIT": _probit,
}
