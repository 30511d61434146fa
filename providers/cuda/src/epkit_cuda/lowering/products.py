"""Matrix products of views, as calls of cuBLAS."""

from dataclasses import replace
from typing import NamedTuple

from epkit_api.dims import Dim, Shape, at_least, maximum, product
from epkit_api.graph import dtype_to_onnx
from epkit_api.toolkit.views import View, merged_axes
from epkit_cuda.lowering.builder import Builder
from epkit_cuda.lowering.chain import compute
from epkit_cuda.lowering.copies import copied, reshaped, zero
from epkit_cuda.lowering.elements import FLOAT
from epkit_cuda.lowering.grids import is_positive
from epkit_cuda.plan.calls import Gemm


class _Layout(NamedTuple):
    is_transposed: int
    pitch: Dim


def turned(x: View) -> View:
    """With its last two axes swapped, if it has two."""
    axes = list(range(x.rank))
    return x.transposed(axes[:-2] + axes[-2:][::-1])


def multiply(builder: Builder, a: View, b: View, batch: Shape) -> View:
    """`a @ b`, for matrices whose leading axes broadcast to `batch`."""
    output = builder.new((*batch, a.shape[-2], b.shape[-1]), a.dtype)
    if product(b.shape[:-2]) == 1:  # one tall product does better than many short ones
        rows = product(a.shape[:-1])
        a, b = reshaped(builder, a, (rows, a.shape[-1])), reshaped(builder, b, b.shape[-2:])
        multiply_into(builder, a, b, reshaped(builder, output, (rows, b.shape[-1])))
    else:
        multiply_into(builder, a, b, output)
    return output


def multiply_into(builder: Builder, a: View, b: View, output: View, when: Dim = 1) -> None:
    """The output must be dense."""
    *leading, rows, columns = output.shape
    batch, depth = tuple(leading), b.shape[-2]
    a = replace(a, shape=(*a.shape[:-2], rows, depth))
    (a, a_stride), (b, b_stride) = (_batched(builder, x, batch) for x in (a, b))
    a_layout, b_layout = _layout(a), _layout(b)
    assert a_layout and b_layout
    element, tf32 = dtype_to_onnx(a.dtype), int(builder.target.tf32 and a.dtype == FLOAT)
    call = Gemm[View | Dim](
        *(element, tf32, product(batch), rows, columns, depth),
        *(a, *a_layout, a_stride),
        *(b, *b_layout, b_stride),
        *(output, columns, rows * columns),
    )
    builder.call_library("gemm", is_positive(output.size * depth) * when, call)
    if not at_least(depth, 1).proved():
        compute(builder, zero(builder, output), output, (1 - is_positive(depth)) * when)


def _batched(builder: Builder, x: View, batch: Shape) -> tuple[View, Dim]:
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
