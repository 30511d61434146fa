"""Tensors as strided views of buffers, with symbolic sizes.

Transposes, slices, broadcasts and most reshapes only make another view. A kernel that needs a
layout asks for it and gets a copy if need be, so channels-last spreads by itself and costs no pass.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, TypeAlias

from epkit_api.dims import Dim, Expr, Shape, evaluate, exact_quotient, maximum, minimum, product
from epkit_api.graph import Array, Constant, DType
from epkit_api.records import dataclass
from epkit_api.storing import storable

Order: TypeAlias = tuple[int, ...]
"""Axes from the outermost in memory to the innermost."""


@storable
@dataclass(eq=False, slots=True)
class Buffer:
    """Where a value lives: in the arena, in an object of its own, or in a constant array."""

    home: Literal["arena", "object", "constant"]
    size: Dim = 0
    """In bytes, for the arena."""
    array: Array | None = None
    constant: Constant | None = None
    """Its contents, unread, so that whoever packs or uploads them holds the only copy."""

    def __getstate__(self) -> tuple[None, dict[str, object]]:
        """A constant is stored as its recipe, and read again."""
        array = None if self.constant else self.array
        return None, {
            "home": self.home,
            "size": self.size,
            "array": array,
            "constant": self.constant,
        }


@storable
@dataclass(frozen=True, slots=True)
class View:
    buffer: Buffer
    dtype: DType
    shape: Shape
    strides: Shape
    """In elements, as is the offset."""
    offset: Dim = 0

    @classmethod
    def dense(cls, buffer: Buffer, dtype: DType, shape: Shape, order: Order | None = None) -> View:
        return cls(buffer, dtype, shape, dense_strides(shape, order))

    @classmethod
    def of(cls, array: Array) -> View:
        """A view of a contiguous constant array."""
        return cls.dense(Buffer("constant", array=array), array.dtype, array.shape)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        return product(self.shape)

    def is_dense(self, order: Order | None = None) -> bool:
        wanted = dense_strides(self.shape, order)
        return all(
            n == 1 or a == b for n, a, b in zip(self.shape, self.strides, wanted, strict=True)
        )

    def is_adjacent(self, axis: int) -> bool:
        """Whether the elements along `axis` lie side by side."""
        return self.strides[axis] == 1 or self.shape[axis] == 1

    def order(self, estimate: Callable[[Dim], int]) -> Order:
        """The order nearest to its own. Axes without a stride stay where they are."""
        moving = [a for a in range(self.rank) if self.shape[a] != 1 and self.strides[a] != 0]
        if any(estimate(self.shape[axis]) < 2 for axis in moving):  # strides would tie, or be 0
            estimate = _when_long
        ranked = iter(sorted(moving, key=lambda axis: -abs(estimate(self.strides[axis]))))
        return tuple(next(ranked) if axis in moving else axis for axis in range(self.rank))

    def dense_order(self) -> Order:
        """The order in which a dense view lies. Unlike `order`, it rests on no estimate."""
        left, inner = [axis for axis in range(self.rank) if self.shape[axis] != 1], list[int]()
        stride: Dim = 1
        while found := [axis for axis in left if self.strides[axis] == stride]:
            left.remove(found[-1])
            inner.insert(0, found[-1])
            stride *= self.shape[found[-1]]
        return (*(axis for axis in range(self.rank) if axis not in inner), *inner)

    def transposed(self, axes: Sequence[int]) -> View:
        shape, strides = (tuple(dims[axis] for axis in axes) for dims in (self.shape, self.strides))
        return self._laid_out(shape, strides)

    def sliced(self, axis: int, start: Dim, length: Dim, step: int = 1) -> View:
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = length, strides[axis] * step
        offset = self.offset + start * self.strides[axis]
        return View(self.buffer, self.dtype, tuple(shape), tuple(strides), offset)

    def broadcast_to(self, shape: Shape) -> View:
        lead = len(shape) - self.rank
        strides: list[Dim] = [0] * lead
        for size, stride, wanted in zip(self.shape, self.strides, shape[lead:], strict=True):
            # A symbolic size that is not written as the wanted one may turn out to be 1.
            strides.append(stride if size == wanted else stride * minimum(maximum(size - 1, 0), 1))
        return self._laid_out(shape, tuple(strides))

    def reshaped(self, shape: Shape) -> View | None:
        """The same elements in another shape of equal size, or None if that takes a copy."""
        if self.is_dense():
            return self._laid_out(shape, dense_strides(shape))
        runs = merged_axes(self.shape, [self.strides])
        strides: list[Dim] = []
        left: Dim | None = 1
        stride: Dim = 0
        for size in reversed(shape):
            if size != 1 and left == 1 and runs:
                left, (stride,) = runs.pop()
            strides.append(stride)
            left = None if left is None else exact_quotient(left, size)
            stride *= size
        fits = left == 1 and not runs
        return self._laid_out(shape, tuple(reversed(strides))) if fits else None

    def _laid_out(self, shape: Shape, strides: Shape) -> View:
        return View(self.buffer, self.dtype, shape, strides, self.offset)


class Axis(NamedTuple):
    size: Dim
    strides: tuple[Dim, ...]
    """One for each operand."""


def merged_axes(shape: Shape, operands: Sequence[Shape], rank: int = 0) -> list[Axis]:
    """The fewest axes that walk operands with these strides alike, padded in front to `rank`."""
    axes: list[Axis] = []
    for size, *strides in zip(shape, *operands, strict=True):
        if size == 1:
            continue
        if axes and axes[-1].strides == tuple(stride * size for stride in strides):
            size *= axes.pop().size
        axes.append(Axis(size, tuple(strides)))
    return [Axis(1, (0,) * len(operands))] * (rank - len(axes)) + axes


def dense_strides(shape: Shape, order: Order | None = None) -> Shape:
    strides: list[Dim] = [1] * len(shape)
    stride: Dim = 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = stride
        stride *= shape[axis]
    return tuple(strides)


def channels_last(rank: int) -> Order:
    return (0, *range(2, rank), 1)


def _when_long(dim: Dim) -> int:
    return evaluate(dim, dict.fromkeys(dim.symbols, 2**20)) if isinstance(dim, Expr) else dim
