"""The arguments of the library calls: expressions in a plan, and numbers once it is bound."""

from typing import Generic, NamedTuple, TypeVar

Field = TypeVar("Field")


class Gemm(NamedTuple, Generic[Field]):
    """c[i] = a[i] @ b[i], in rows. A pitch leads to the next row, a stride to the next matrix."""

    element: Field
    """ONNX's number for the type."""
    tf32: Field
    batches: Field
    rows: Field
    columns: Field
    depth: Field
    a: Field
    a_is_transposed: Field
    a_pitch: Field
    a_stride: Field
    b: Field
    b_is_transposed: Field
    b_pitch: Field
    b_stride: Field
    c: Field
    c_pitch: Field
    c_stride: Field


class Convolution(NamedTuple, Generic[Field]):
    """Over two axes, padded alike at both ends. Its three tensors are dense, in one layout.

    A step's arguments are these, and then the addresses of the input, the filters and the output.
    """

    element: Field
    tf32: Field
    channels_last: Field
    groups: Field
    images: Field
    channels: Field
    height: Field
    width: Field
    filters: Field
    kernel_height: Field
    kernel_width: Field
    pad_height: Field
    pad_width: Field
    stride_height: Field
    stride_width: Field
    dilation_height: Field
    dilation_width: Field
    output_height: Field
    output_width: Field


class Linear(NamedTuple, Generic[Field]):
    """c = activation(a @ b + bias + residual), with matrices as a Gemm has them.

    A step's arguments are these, and then the addresses of a, b, c, the bias and the residual.
    """

    element: Field
    tf32: Field
    rows: Field
    columns: Field
    depth: Field
    a_is_transposed: Field
    a_pitch: Field
    b_is_transposed: Field
    b_pitch: Field
    c_pitch: Field
    has_bias: Field
    residual_pitch: Field
    """0 if there is none."""
    activation: Field
    """Its place in ACTIVATIONS."""
    alignment: Field
    """In bytes, of every matrix's address. The bias's is 16."""


ACTIVATIONS = (None, "Relu", "GeluTanh")


def bare(p: Linear[int], a: int, b: int, c: int) -> Gemm[int]:
    """The product alone, at these addresses."""
    return Gemm(
        *(p.element, p.tf32, 1, p.rows, p.columns, p.depth),
        *(a, p.a_is_transposed, p.a_pitch, 0),
        *(b, p.b_is_transposed, p.b_pitch, 0),
        *(c, p.c_pitch, 0),
    )
