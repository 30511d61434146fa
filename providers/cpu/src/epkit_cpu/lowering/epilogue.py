"""A product whose result can still take a bias, a residual and an activation, tile by tile."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from epkit_api import Array, Node
from epkit_api.dims import Dim, Shape
from epkit_cpu.lowering.builder import FLOAT, Builder, Pending
from epkit_cpu.native.library import Library
from epkit_cpu.plan.view import Order, View


class Unary(NamedTuple):
    """One of the kernels' UnaryKinds, by the end of its name."""

    kind: str
    alpha: float = 0.0
    beta: float = 0.0

    def encoded(self, library: Library) -> dict[str, Any]:
        return {**self._asdict(), "kind": library.constant(f"UNARY_{self.kind}")}


Launch: TypeAlias = Callable[[View, Mapping[str, Any]], None]
"""Emits the kernel, given its output, dense in the product's order, and its Epilogue argument."""


@dataclass(frozen=True)
class Product(Pending):
    """activation(sum * scale + bias + residual). Its columns run along the innermost axis."""

    nodes: tuple[Node, ...]
    shape: Shape
    order: Order
    launch: Launch
    scale: Array | None = None
    bias: Array | View | None = None
    residual: View | None = None
    activation: Unary | None = None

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

    def affine(self, node: Node, factor: Array | None, shift: Array | None) -> "Product | None":
        """This result times `factor`, plus `shift`; or None if the epilogue cannot say that."""
        if self.activation or isinstance(self.bias, View) or (self.residual and factor is not None):
            return None
        scale, bias = self.scale, self.bias
        with np.errstate(all="ignore"):
            if factor is not None:
                scale = (factor if scale is None else scale * factor).astype(FLOAT)
                bias = None if bias is None else bias * factor
            if shift is not None:
                bias = shift if bias is None else bias + shift
            bias = None if bias is None else bias.astype(FLOAT)
        # Infinities would make the order of these operations matter.
        if not all(np.isfinite(part).all() for part in (scale, bias) if part is not None):
            return None
        return replace(self, nodes=(*self.nodes, node), scale=scale, bias=bias)

    def plus(self, node: Node, other: View) -> "Product | None":
        if (
            self.activation
            or self.residual
            or other.shape != self.shape
            or not other.is_dense(self.order)
        ):
            return None
        return replace(self, nodes=(*self.nodes, node), residual=other)

    def then(self, node: Node, activation: Unary) -> "Product | None":
        return (
            None
            if self.activation
            else replace(self, nodes=(*self.nodes, node), activation=activation)
        )

    def with_rows_as(self, shape: Shape) -> "Product | None":
        """The same result in another shape, if only the rows are counted differently."""
        if self.order != tuple(range(len(self.shape))) or shape[-1:] != (self.columns,):
            return None
        return replace(self, shape=shape, order=tuple(range(len(shape))))

    def emit(self, builder: Builder) -> View:
        output = builder.new(self.shape, order=self.order)
        self.launch(output, self.epilogue(builder))
        return output

    def epilogue(self, builder: Builder) -> dict[str, Any]:
        scale, bias = (
            View.of(np.array(p)) if isinstance(p, np.ndarray) else p
            for p in (self.scale, self.bias)
        )
        return {
            "scale": scale,
            "bias": bias,
            "residual": self.residual,
            "residual_stride": self.columns,
            "activation": self.activation and self.activation.encoded(builder.library),
        }
