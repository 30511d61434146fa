"""Matrix products: of floats through cuBLAS, and of integers by a kernel."""

from typing import NamedTuple

from epkit_api.dims import Dim, Shape, at_least, ceil_divide, is_positive, maximum, product
from epkit_api.graph import dtype_to_onnx
from epkit_api.lowering import FLOAT, INT16, INT32, View, copied, scalar
from epkit_api.toolkit.views import merged_axes
from epkit_cuda.lowering.grids import Grid
from epkit_cuda.lowering.launches import Launches
from epkit_cuda.lowering.primitives.maps import compute
from epkit_cuda.lowering.source import Argument, Code
from epkit_cuda.nvidia.calls import Gemm

_TILE, _TILE_THREADS = 64, 256  # as in integers.cuh


class _Layout(NamedTuple):
    is_transposed: int
    pitch: Dim


def matmul(builder: Launches, a: View, b: View, shape: Shape) -> View:
    output = builder.new(shape, INT32 if a.dtype == INT16 else a.dtype)
    (_multiply_integers if a.dtype == INT16 else multiply_into)(builder, a, b, output)
    return output


def multiply_into(builder: Launches, a: View, b: View, output: View, when: Dim = 1) -> None:
    """The output must be dense."""
    *leading, rows, columns = output.shape
    batch, depth = tuple(leading), b.shape[-2]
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
        compute(builder, scalar(builder, 0, output.dtype), output, (1 - is_positive(depth)) * when)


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
