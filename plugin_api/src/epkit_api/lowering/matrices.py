"""Matrix products, with numpy's rules for vectors and batches."""

from dataclasses import replace

from epkit_api.dims import Shape, product
from epkit_api.lowering.copies import reshaped
from epkit_api.lowering.emitter import Emitter
from epkit_api.lowering.finishing import in_shape
from epkit_api.lowering.products import Product
from epkit_api.toolkit.views import View


def turned(x: View) -> View:
    """With its last two axes swapped, if it has two."""
    axes = list(range(x.rank))
    return x.transposed(axes[:-2] + axes[-2:][::-1])


def multiplied(builder: Emitter, a: View, b: View, shape: Shape) -> View | Product:
    """`a @ b`, which has that shape. A vector is a row on the left, and a column on the right."""
    batch = shape[: max(a.rank, b.rank, 2) - 2]
    a = a.broadcast_to((1, *a.shape)) if a.rank == 1 else a
    b = turned(b.broadcast_to((1, *b.shape))) if b.rank == 1 else b
    depth, columns = b.shape[-2:]
    a = replace(a, shape=(*a.shape[:-1], depth))
    rows = product(a.shape[:-1])
    # One tall product does better than many short ones.
    if b.rank == 2 or (product(b.shape[:-2]) == 1 and a.reshaped((rows, depth))):
        b = replace(b, shape=b.shape[-2:], strides=b.strides[-2:])
        result = builder.matmul(reshaped(builder, a, (rows, depth)), b, (rows, columns))
    else:
        result = builder.matmul(a, b, (*batch, a.shape[-2], columns))
    return result if result.shape == shape else in_shape(builder, result, shape)
