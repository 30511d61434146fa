"""A product whose result can still take a bias, a residual and an activation, tile by tile."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from epkit_api.dims import Dim, Shape, product
from epkit_api.graph import Array, DType, Node
from epkit_api.lowering.builder import Builder, Pending
from epkit_api.lowering.concatenation import as_rows, placed
from epkit_api.lowering.elements import FLOAT
from epkit_api.lowering.terms import Activation
from epkit_api.records import record
from epkit_api.toolkit.views import Order, View, channels_last


class Epilogue(NamedTuple):
    """A Product's terms, as a kernel reads them. Strides lead from one row to the next."""

    scale: View | None
    bias: View | None
    residual: View | None
    residual_stride: Dim
    activation: Activation | None
    late_scale: View | None
    late_bias: View | None
    late_residual: View | None
    late_residual_stride: Dim


Launch: TypeAlias = Callable[[View, Epilogue], None]
"""Emits the kernel, given its output."""


@record
class Product(Pending):
    """activation(sum * scale + bias + residual) * late_scale + late_bias + late_residual

    Its columns run along the innermost axis.
    """

    nodes: tuple[Node, ...]
    shape: Shape
    order: Order
    launch: Launch
    dtype: DType = FLOAT
    scale: Array | None = None
    bias: Array | View | None = None
    residual: View | None = None
    activation: Activation | None = None
    takes_rows: bool = False
    """Whether the launch takes its output as [rows, columns] with any stride, residuals with any
    stride, and the late terms. If not, output and residual are dense in the product's order."""
    late_scale: Array | None = None
    late_bias: Array | None = None
    late_residual: View | None = None

    @property
    def columns(self) -> Dim:
        return self.shape[self.order[-1]]

    def per_column(self, array: Array) -> Array | None:
        """The constant as one number for each column, if that is all that it varies by."""
        shape = (1,) * (len(self.shape) - array.ndim) + array.shape
        if not isinstance(self.columns, int) or len(shape) > len(self.shape):
            return None
        if any(size != 1 for axis, size in enumerate(shape) if axis != self.order[-1]):
            return None
        return (
            np.broadcast_to(array.ravel(), self.columns)
            if array.size in (1, self.columns)
            else None
        )

    @property
    def is_activated(self) -> bool:
        """Whether only late terms can follow."""
        last = (self.activation, self.late_scale, self.late_bias, self.late_residual)
        return any(term is not None for term in last)

    @property
    def takes_residual(self) -> bool:
        if self.is_activated or self.residual:
            return self.takes_rows and self.late_residual is None
        return True

    def affine(self, node: Node, factor: Array | None, shift: Array | None) -> "Product | None":
        """This result times `factor`, plus `shift`; or None if the epilogue cannot say that."""
        if self.is_activated or isinstance(self.bias, View):
            return None
        if self.residual and factor is not None:
            return None
        terms = _composed(self.scale, self.bias, factor, shift)
        return terms and replace(self, nodes=self._with(node), scale=terms[0], bias=terms[1])

    def rescaled(self, node: Node, factor: Array | None, shift: Array | None) -> "Product | None":
        """As `affine`, but in the late terms if need be. No activation can follow those."""
        if early := self.affine(node, factor, shift):
            return early
        if not self.takes_rows or (self.late_residual and factor is not None):
            return None
        terms = _composed(self.late_scale, self.late_bias, factor, shift)
        nodes = self._with(node)
        return terms and replace(self, nodes=nodes, late_scale=terms[0], late_bias=terms[1])

    def plus(self, node: Node, other: View) -> "Product | None":
        if not self.takes_residual or other.shape != self.shape:
            return None
        if not (other.is_dense(self.order) or (self.takes_rows and as_rows(other, self.order))):
            return None
        if self.is_activated or self.residual:
            return replace(self, nodes=self._with(node), late_residual=other)
        return replace(self, nodes=self._with(node), residual=other)

    def then(self, node: Node, activation: Activation) -> "Product | None":
        if self.is_activated:
            return None
        return replace(self, nodes=self._with(node), activation=activation)

    def with_rows_as(self, shape: Shape) -> "Product | None":
        """The same result in another shape, if only the rows are counted differently."""
        if self.order == tuple(range(len(self.shape))) and shape[-1:] == (self.columns,):
            return replace(self, shape=shape, order=tuple(range(len(shape))))
        same = self.order == channels_last(len(self.shape)) and shape[:2] == self.shape[:2]
        if (
            same
            and len(shape) > 2
            and self.takes_rows
            and not (self.residual or self.late_residual)
        ):
            return replace(self, shape=shape, order=channels_last(len(shape)))
        return None

    def transposed(self, axes: Sequence[int]) -> "Product | None":
        """The same memory under other axes, for a launch that sees only rows."""
        if not self.takes_rows or self.residual or self.late_residual:
            return None
        shape, order = tuple(self.shape[axis] for axis in axes), tuple(map(axes.index, self.order))
        return replace(self, shape=shape, order=order)

    def emit(self, builder: Builder) -> View:
        value = next(
            (v for v in self.nodes[-1].writes if builder.pending(v, Product) is self), None
        )
        if self.takes_rows and value is not None:
            output, stride = placed(builder, value, self.order)
        else:
            output, stride = builder.new(self.shape, self.dtype, self.order), self.columns
        count = product(self.shape[axis] for axis in self.order[:-1])
        rows = replace(output, shape=(count, self.columns), strides=(stride, 1))
        self.launch(rows if self.takes_rows else output, self.epilogue(builder))
        return output

    def epilogue(self, builder: Builder) -> Epilogue:
        scale, bias, late_scale, late_bias = (
            builder.constant(np.array(term)) if isinstance(term, np.ndarray) else term
            for term in (self.scale, self.bias, self.late_scale, self.late_bias)
        )
        return Epilogue(
            *(scale, bias, self.residual, self._stride_of(self.residual), self.activation),
            *(late_scale, late_bias, self.late_residual, self._stride_of(self.late_residual)),
        )

    def _with(self, node: Node) -> tuple[Node, ...]:
        return self.nodes if self.nodes[-1] is node else (*self.nodes, node)

    def _stride_of(self, residual: View | None) -> Dim:
        # Regrouping the rows leaves a residual in its old shape, and in plain order.
        order = self.order if residual is None or residual.shape == self.shape else None
        rows = residual and as_rows(residual, order or tuple(range(residual.rank)))
        return rows.strides[0] if rows and self.takes_rows else self.columns


def _composed(
    scale: Array | None, bias: Array | None, factor: Array | None, shift: Array | None
) -> tuple[Array | None, Array | None] | None:
    """The scale and the bias that also multiply by `factor` and then add `shift`."""
    with np.errstate(all="ignore"):
        if factor is not None:
            scale = (factor if scale is None else scale * factor).astype(FLOAT)
            bias = None if bias is None else bias * factor
        if shift is not None:
            bias = shift if bias is None else bias + shift
        bias = None if bias is None else bias.astype(FLOAT)
    # Infinities would make the order of these operations matter.
    is_finite = all(np.isfinite(part).all() for part in (scale, bias) if part is not None)
    return (scale, bias) if is_finite else None
