"""MatMul and Gemm."""

from epkit_api import Node
from epkit_api.toolkit.views import View
from epkit_cuda.lowering.builder import Builder
from epkit_cuda.lowering.chain import Apply, Chain
from epkit_cuda.lowering.copies import reshaped
from epkit_cuda.lowering.products import multiply, turned
from epkit_cuda.lowering.registry import lowers


@lowers("MatMul")
def matmul(builder: Builder, node: Node) -> None:
    builder.float_type(*node.reads)
    builder.set(node.output, _product(builder, node, *map(builder.view, node.reads)))


@lowers("Gemm")
def gemm(builder: Builder, node: Node) -> None:
    dtype, attributes = builder.float_type(*node.reads), node.attributes
    a, b = map(builder.view, node.reads[:2])
    a, b = turned(a) if attributes["transA"] else a, turned(b) if attributes["transB"] else b
    result, addend = _product(builder, node, a, b), node.input(2)
    alpha, beta = float(attributes["alpha"]), float(attributes["beta"])
    if addend is not None and beta:
        term = Apply("op::blend", dtype, [result, alpha, builder.view(addend), beta])
    elif alpha != 1:
        term = Apply("op::multiply", dtype, [result, alpha])
    else:
        term = None
    builder.set(node.output, Chain((node,), result.shape, term) if term else result)


def _product(builder: Builder, node: Node, a: View, b: View) -> View:
    """As in numpy: a vector is a row on the left, and a column on the right."""
    shape = builder.shape(node.output)
    batch = shape[: max(a.rank, b.rank, 2) - 2]
    a = reshaped(builder, a, (1, *a.shape)) if a.rank == 1 else a
    b = reshaped(builder, b, (*b.shape, 1)) if b.rank == 1 else b
    return reshaped(builder, multiply(builder, a, b, batch), shape)
