"""What the launches of products have in common: which epilogues they take, and in what form."""

from abc import ABC, abstractmethod

import numpy as np

from epkit_api.graph import Array, Constant
from epkit_api.lowering import HALF, Epilogue, Product, View, as_constant, turned
from epkit_api.toolkit.support import cached_property
from epkit_cuda.lowering.launches import Launches

BARE = Epilogue(None, None, None, 0, None, None, None, None, 0)


class Finisher(ABC):
    """A Product's launch that can apply some epilogues, though no late terms."""

    @abstractmethod
    def __call__(self, output: View, epilogue: Epilogue) -> None: ...

    @abstractmethod
    def takes(self, product: Product) -> bool: ...


def finishes(builder: Launches, product: Product) -> bool:
    late = product.late_scale, product.late_bias, product.late_residual
    launch = product.launch
    return isinstance(launch, Finisher) and all(x is None for x in late) and launch.takes(product)


def numbers_of(view: View) -> Array:
    constant = as_constant(view)
    assert constant is not None
    return constant.read()


class Weights:
    """A matrix, into whose columns a scale can be folded if it is constant."""

    def __init__(self, builder: Launches, matrix: View) -> None:
        self._builder, self._is_turned = builder, not matrix.is_adjacent(1)
        self._stored = as_constant(turned(matrix) if self._is_turned else matrix)

    def can_take(self, scale: Array) -> bool:
        """No column may overflow, or shrink to where its type has fewer digits."""
        if self._stored is None:
            return False
        least, most = (2.0**-11, 65504.0) if self._stored.dtype == HALF else (2.0**-120, 2.0**127)
        with np.errstate(all="ignore"):
            peaks = self._peaks * np.abs(scale)
        return bool(np.all((scale == 1) | (peaks == 0) | ((least <= peaks) & (peaks <= most))))

    def times(self, scale: Array) -> View:
        stored, factors = self._stored, scale[:, None] if self._is_turned else scale
        assert stored is not None
        scaled = Constant.derived(stored.dtype, stored.shape, _scaled, stored, factors)
        view = self._builder.constant(scaled)
        return turned(view) if self._is_turned else view

    @cached_property
    def _peaks(self) -> Array:
        """Each column's largest magnitude, found by its bits, at which numpy is much quicker."""
        assert self._stored is not None
        dtype = self._stored.dtype
        magnitudes = self._stored.read().view(f"u{dtype.itemsize}") << 1
        peaks: Array = (magnitudes.max(int(self._is_turned)) >> 1).view(dtype).astype(np.float64)
        return peaks


def _scaled(matrix: Constant, factors: Array) -> Array:
    scaled: Array = (matrix.read().astype(np.float32) * factors).astype(matrix.dtype)
    return scaled
