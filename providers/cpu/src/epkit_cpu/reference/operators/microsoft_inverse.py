"""The inverses of matrices."""

import numpy as np

from epkit_api.graph import Array, Node
from epkit_api.ops import MICROSOFT
from epkit_api.toolkit.blas import call_blas
from epkit_cpu.reference.registry import implements


@implements("Inverse", domain=MICROSOFT, widen=True)
def inverse(node: Node, x: Array) -> Array:
    """A singular matrix gives NaN, and leaves the others of its batch alone."""
    try:
        return call_blas(np.linalg.inv, x)
    except np.linalg.LinAlgError:
        is_regular = call_blas(lambda a: np.linalg.slogdet(a).sign, x.astype(np.float64)) != 0
    inverses = np.full_like(x, np.nan)
    inverses[is_regular] = call_blas(np.linalg.inv, x[is_regular])
    return inverses
