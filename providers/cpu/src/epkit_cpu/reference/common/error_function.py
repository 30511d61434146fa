"""The error function and the normal distribution function, which numpy lacks.

Both are integrals of a Gaussian, so all their derivatives are known in closed form. Each is
tabulated on a fine grid, and continued from the nearest grid point by
its Taylor series. That keeps the relative error small near zero and far into the tail alike.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from epkit_api.graph import Array, DType

_POINTS_PER_UNIT = 256  # a power of two, so that the distance to a grid point is exact
_DEGREES = {"float32": 3, "float64": 8}
_CHUNK = 2**14  # the dozen passes over a chunk stay in the cache


class _GaussianIntegral(NamedTuple):
    """A function whose derivative is `height * exp(-decay * x**2)`."""

    function: Callable[[float], float]
    height: float
    decay: float
    reach: int
    """Beyond this, the function is constant in float64."""


def _rounded_erf(x: float) -> float:
    """Windows' own is up to three units in the last place off."""
    from decimal import Context, Decimal, localcontext

    with localcontext(Context(prec=24)):
        square, count = Decimal(x) ** 2, 1
        total = term = Decimal(x)
        while total + term != total:
            count += 2
            term *= 2 * square / count
            total += term
        return float(total * (-square).exp() * Decimal("1.12837916709551257389616"))


_ERF = _GaussianIntegral(math.erf, 2 / math.sqrt(math.pi), 1.0, 6)
_ERF_OF_DOUBLES = _ERF._replace(function=_rounded_erf)
_NORMAL_CDF = _GaussianIntegral(
    lambda x: math.erfc(-x / math.sqrt(2)) / 2, 1 / math.sqrt(2 * math.pi), 0.5, 39
)


def erf(x: Array) -> Array:
    """The error function of a float32 or float64 array."""
    result = _evaluate(_ERF_OF_DOUBLES if x.dtype == np.float64 else _ERF, x)
    np.copysign(result, x, out=result)  # for -0
    return result


def normal_cdf(x: Array) -> Array:
    """`(1 + erf(x / sqrt(2))) / 2` of a float32 or float64 array, without the cancellation."""
    return _evaluate(_NORMAL_CDF, x)


def _evaluate(integral: _GaussianIntegral, x: Array) -> Array:
    highest, *lower = _taylor_table(integral, x.dtype)[::-1]
    flat, result = x.ravel(), np.empty(x.size, x.dtype)
    for start in range(0, x.size, _CHUNK):
        offset = flat[start : start + _CHUNK].clip(-integral.reach, integral.reach)
        nearest = np.rint(offset * _POINTS_PER_UNIT)
        offset -= nearest * (1 / _POINTS_PER_UNIT)
        # NaN gives an arbitrary index, which `take` clips, and returns through `offset`.
        index = (nearest + integral.reach * _POINTS_PER_UNIT).astype(np.intp)
        total = highest.take(index, mode="clip", out=result[start : start + _CHUNK])
        for coefficients in lower:
            total *= offset
            total += coefficients.take(index, mode="clip")
    return result.reshape(x.shape)


@functools.cache
def _taylor_table(integral: _GaussianIntegral, dtype: DType) -> list[Array]:
    """For each power from 0 up, its coefficient at every grid point."""
    last = integral.reach * _POINTS_PER_UNIT
    grid = np.arange(-last, last + 1) / _POINTS_PER_UNIT
    rows = [np.array([integral.function(point) for point in grid.tolist()])]
    previous, derivative = np.zeros_like(grid), integral.height * np.exp(-integral.decay * grid**2)
    for order in range(_DEGREES[dtype.name]):
        rows.append(derivative / math.factorial(order + 1))
        following = -2 * integral.decay * (grid * derivative + order * previous)
        previous, derivative = derivative, following
    return [row.astype(dtype) for row in rows]
