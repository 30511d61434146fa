"""Matrix products: of floats through cuBLAS and cuBLASLt, and of integers by a kernel."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from epkit_api.dims import Dim, Shape, at_least, ceil_divide, is_positive, maximum, product
from epkit_api.graph import Node, dtype_to_onnx
from epkit_api.lowering import (
    FLOAT,
    INT16,
    INT32,
    Epilogue,
    Product,
    View,
    copied,
    is_taken_by_norm,
    scalar,
)
from epkit_api.toolkit.views import merged_axes
from epkit_cuda.lowering.epilogues import BARE, Finisher, Weights, numbers_of
from epkit_cuda.lowering.grids import Grid, thread_for_each
from epkit_cuda.lowering.launches import Launches
from epkit_cuda.lowering.source import Argument, Code, instance
from epkit_cuda.lowering.terms import WIDEST_LOAD, common_power_of_two
from epkit_cuda.nvidia.calls import ACTIVATIONS, Gemm, Linear
from epkit_cuda.step_kinds import GEMM, LINEAR

_TILE, _TILE_THREADS = 64, 256  # as in integers.cuh


class _Layout(NamedTuple):
    is_transposed: int
    pitch: Dim


class _Multiplication(Finisher):
    """Of two matrices, with a depth."""

    def __init__(self, builder: Launches, a: View, b: View) -> None:
        self._builder, self._a, self._b, self._weights = builder, a, b, Weights(builder, b)

    def takes(self, product: Product) -> bool:
        function = product.activation.function if product.activation else None
        # NVIDIA does not say how exact its tanh is.
        is_strict = product.dtype == FLOAT and not self._builder.target.tf32
        if function not in ACTIVATIONS or (function == "GeluTanh" and is_strict):
            return False
        if product.residual and not function and self._feeds_only_a_norm(product.nodes[-1]):
            return False  # which adds it for less
        if isinstance(product.bias, np.ndarray):
            with np.errstate(over="ignore"):
                if not np.isfinite(product.bias.astype(product.dtype)).all():
                    return False
        return product.scale is None or self._weights.can_take(product.scale)

    def __call__(self, output: View, epilogue: Epilogue) -> None:
        scale, bias, builder = epilogue.scale, epilogue.bias, self._builder
        b = self._weights.times(numbers_of(scale)) if scale else self._b
        if bias and bias.dtype != output.dtype:
            bias = builder.constant(numbers_of(bias).astype(output.dtype))
        multiply_into(builder, self._a, b, output, epilogue._replace(scale=None, bias=bias))

    def _feeds_only_a_norm(self, node: Node) -> bool:
        is_alone = self._builder.graph.sole_consumer(node.output) is not None
        return is_alone and is_taken_by_norm(self._builder, node.output)


def matmul(builder: Launches, a: View, b: View, shape: Shape) -> View | Product:
    if a.dtype != INT16 and len(shape) == 2 and at_least(b.shape[0], 1).proved():
        launch = _Multiplication(builder, a, b)
        return Product(builder.nodes, shape, (0, 1), launch, a.dtype, takes_rows=True)
    output = builder.new(shape, INT32 if a.dtype == INT16 else a.dtype)
    (_multiply_integers if a.dtype == INT16 else multiply_into)(builder, a, b, output)
    return output


def multiply_into(
    builder: Launches, a: View, b: View, output: View, epilogue: Epilogue = BARE
) -> None:
    """The output is dense, but for gaps between the rows of a single matrix.

    Only such a matrix, with a depth, takes an epilogue: a bias in its own type, a residual, and
    one of ACTIVATIONS.
    """
    *leading, rows, columns = output.shape
    batch, depth = tuple(leading), b.shape[-2]
    (a, a_stride), (b, b_stride) = (_batched(builder, x, batch) for x in (a, b))
    a_layout, b_layout = _layout(a), _layout(b)
    assert a_layout and b_layout
    element, tf32 = dtype_to_onnx(a.dtype), int(builder.target.tf32 and a.dtype == FLOAT)
    pitch = maximum(output.strides[-2], columns)
    if epilogue.bias or epilogue.residual or epilogue.activation:
        sizes = element, tf32, rows, columns, depth, *a_layout, *b_layout, pitch
        return _multiply_and_finish(
            builder, Linear[Dim](*sizes, 0, 0, 0, 0), a, b, output, epilogue
        )
    call = Gemm[View | Dim](
        *(element, tf32, product(batch), rows, columns, depth),
        *(a, *a_layout, a_stride),
        *(b, *b_layout, b_stride),
        *(output, pitch, rows * pitch),
    )
    builder.call_library(GEMM, is_positive(output.size * depth), call)
    if not at_least(depth, 1).proved():
        with builder.only_if(1 - is_positive(depth)):
            builder.copy(scalar(builder, 0, output.dtype), output)
    return None


def _multiply_and_finish(
    builder: Launches, call: Linear[Dim], a: View, b: View, output: View, epilogue: Epilogue
) -> None:
    bias, residual = epilogue.bias and builder.aligned(epilogue.bias), epilogue.residual
    if residual:
        residual = replace(residual, shape=output.shape, strides=(epilogue.residual_stride, 1))
        if not at_least(epilogue.residual_stride, call.columns).proved():
            residual = copied(builder, residual)
    starts = [x.offset * x.dtype.itemsize for x in (a, b, output, residual) if x]
    call = call._replace(
        has_bias=int(bias is not None),
        residual_pitch=residual.strides[0] if residual else 0,
        activation=ACTIVATIONS.index(epilogue.activation.function if epilogue.activation else None),
        alignment=common_power_of_two(starts, WIDEST_LOAD),
    )
    work = is_positive(output.size)
    builder.call_library(LINEAR, work, [*call, a, b, output, bias or 0, residual or 0])
    fields: Argument = [
        *(output, bias or output, residual or output, call.rows, call.columns, call.c_pitch),
        *(call.has_bias, call.residual_pitch, call.activation),
    ]
    function, grid = instance("finish", output.dtype), thread_for_each(output.size)
    builder.launch_spare("finish", function, grid, fields)


def _multiply_integers(builder: Launches, a: View, b: View, output: View) -> None:
    batch, (rows, columns) = output.shape[:-2], output.shape[-2:]
    (a, a_stride), (b, b_stride) = (_batched(builder, x, batch) for x in (a, b))
    fields: Argument = [
        [a, a_stride, a.strides[-2], a.strides[-1]],
        [b, b_stride, b.strides[-1], b.strides[-2]],
        *(output, product(batch), rows, columns, b.shape[-2]),
    ]
    tiles = product(batch) * ceil_divide(rows, _TILE) * ceil_divide(columns, _TILE)
    builder.launch("integers", Code("multiply_integers"), Grid(tiles, _TILE_THREADS), fields)


def _batched(builder: Launches, x: View, batch: Shape) -> tuple[View, Dim]:
    """The matrices in a form that cuBLAS can walk, and the one stride between them."""
    if _layout(x) is None:
        x = copied(builder, x)
    x = x.broadcast_to((*batch, *x.shape[-2:]))
    [(_, (stride,)), *others] = merged_axes(batch, [x.strides[:-2]], rank=1)
    if others or not at_least(stride, 0).proved():
        return copied(builder, x), product(x.shape[-2:])
    return x, stride


def _layout(x: View) -> _Layout | None:
    for is_transposed, (outer, inner) in enumerate([(-2, -1), (-1, -2)]):
        length, pitch = x.shape[inner], x.strides[outer]
        if x.is_adjacent(inner) and (x.shape[outer] == 1 or at_least(pitch, length).proved()):
            return _Layout(is_transposed, maximum(length if x.shape[outer] == 1 else pitch, 1))
    return None
