"""What the support vectors contribute to each decision."""

from itertools import pairwise

import numpy as np

from epkit_api.graph import Array
from epkit_api.ops.ml.svm import SupportVectorMachine
from epkit_cpu.reference.common.products import blas_product


def support(model: SupportVectorMachine, similarities: Array) -> Array:
    """From [rows, vectors] to [rows, decisions]. `rho` is yet to be added."""
    coefficients, counts = model.coefficients, model.vectors_per_class
    if not len(counts):
        return blas_product(similarities, coefficients.T)
    # Each class's vectors have a row of coefficients for each of the other classes.
    spans = pairwise([0, *np.cumsum(counts).tolist()])
    parts = np.stack(
        [blas_product(similarities[:, a:b], coefficients[:, a:b].T) for a, b in spans], 1
    )
    first, second = np.triu_indices(len(counts), 1)
    sums: Array = parts[:, first, second - 1] + parts[:, second, first]
    return sums
