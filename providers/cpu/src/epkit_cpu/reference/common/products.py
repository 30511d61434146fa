"""Matrix products through BLAS, for floats and, exactly, for integers."""

import math

import numpy as np

from epkit_api.graph import Array
from epkit_api.toolkit.blas import call_blas

# A float type, the magnitude up to which it holds every integer, and a type for those integers.
_EXACT_FLOATS = ((np.float32, 2**24, np.int32), (np.float64, 2**53, np.int64))
# OpenBLAS keeps a product of so few multiplications on one thread.
_UNTHREADED_WORK = 8192


def blas_product(a: Array, b: Array) -> Array:
    """`a @ b`, within the session's number of threads. No operator uses `@` itself."""
    if math.prod(a.shape[-2:]) * (b.shape[-1] if b.ndim > 1 else 1) > _UNTHREADED_WORK:
        return np.asarray(call_blas(np.matmul, a, b))
    return np.asarray(a @ b)


def matmul(a: Array, b: Array) -> Array:
    """`a @ b` for two arrays of one type. Integers wrap around in that type."""
    if a.dtype.kind == "f":
        return _stacked_matmul(a, b)
    # If no partial sum can leave the exact range, the order of summation does not matter.
    bound = _magnitude(a) * _magnitude(b) * math.prod(a.shape[-1:])
    for float_type, limit, integer_type in _EXACT_FLOATS:
        if bound <= limit:
            sums = _stacked_matmul(a.astype(float_type), b.astype(float_type))
            return sums.astype(integer_type).astype(a.dtype, copy=False)
    return _stacked_matmul(a, b)


def _stacked_matmul(a: Array, b: Array) -> Array:
    if a.ndim > 2 and b.ndim == 2:  # one tall product is much faster than many short ones
        rows = a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
        return blas_product(rows, b).reshape(*a.shape[:-1], b.shape[1])
    return blas_product(a, b)


def _magnitude(x: Array) -> int:
    return max(int(x.max(initial=0)), -int(x.min(initial=0)))
