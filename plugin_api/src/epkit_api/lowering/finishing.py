"""What follows a product: in its epilogue if the emitter has one for that, and else in a chain."""

from dataclasses import replace
from typing import TypeAlias

import numpy as np

from epkit_api.dims import Shape
from epkit_api.graph import DType
from epkit_api.lowering.chains import Chain, chained
from epkit_api.lowering.copies import as_constant, dense, reshaped
from epkit_api.lowering.elements import FLOAT
from epkit_api.lowering.emitter import Emitter
from epkit_api.lowering.products import Product
from epkit_api.lowering.terms import Activation, Term
from epkit_api.toolkit.views import View

Result: TypeAlias = View | Product | Chain


def taken(builder: Emitter, product: Product | None) -> Product | None:
    """The product, if the emitter has its epilogue."""
    return product if product and builder.finishes(product) else None


def scaled(builder: Emitter, result: Result, factor: float) -> Result:
    if factor == 1:
        return result
    if isinstance(result, Product):
        factors = result.per_column(np.array(factor, FLOAT))
        if factors is not None and (
            extended := taken(builder, result.affine(builder.nodes[-1], factors, None))
        ):
            return extended
    return _chained(builder, result, "Mul", factor)


def plus(builder: Emitter, result: Result, other: View, factor: float = 1.0) -> Result:
    """`result + other * factor`, where `other` broadcasts to the result."""
    if isinstance(result, Product) and (added := _added(builder, result, other, factor)):
        return added
    addend = other if factor == 1 else builder.apply("Mul", other, factor)
    return _chained(builder, result, "Add", addend)


def activated(builder: Emitter, result: Result, activation: Activation) -> Result:
    if isinstance(result, Product) and (
        extended := taken(builder, result.then(builder.nodes[-1], activation))
    ):
        return extended
    return _chained(builder, result, activation.function, *activation.parameters)


def in_shape(builder: Emitter, result: View | Product, shape: Shape) -> View | Product:
    if isinstance(result, Product) and (regrouped := result.with_rows_as(shape)):
        return regrouped
    return reshaped(builder, builder.emitted(result), shape)


def _added(builder: Emitter, product: Product, other: View, factor: float) -> Product | None:
    node, shape = builder.nodes[-1], (1,) * (len(product.shape) - other.rank) + other.shape
    is_bias = all(size == 1 for axis, size in enumerate(shape) if axis != product.order[-1])
    if is_bias and (constant := as_constant(other)):
        shift = product.per_column(constant.read().astype(FLOAT) * FLOAT.type(factor))
        return None if shift is None else taken(builder, product.affine(node, None, shift))
    if factor != 1 or product.is_activated:
        return None
    if is_bias and other.size == product.columns and product.bias is None:
        bias = dense(builder, reshaped(builder, other, (product.columns,)))
        return taken(builder, replace(product, bias=bias))
    if product.residual or not taken(builder, replace(product, residual=other)):
        return None
    return replace(
        product, residual=dense(builder, other.broadcast_to(product.shape), product.order)
    )


def _chained(builder: Emitter, result: Result, function: str, *operands: Term) -> Chain:
    first: Term = result.term if isinstance(result, Chain) else builder.emitted(result)
    dtype: DType = result.term.dtype if isinstance(result, Chain) else result.dtype
    return chained(builder, result.shape, builder.apply(function, first, *operands), dtype)
