"""MatMul and Gemm."""

from epkit_api import Node
from epkit_cuda.lowering.builder import Builder
from epkit_cuda.lowering.chain import Apply, Chain
from epkit_cuda.lowering.copies import reshaped
from epkit_cuda.lowering.products import multiply
from epkit_cuda.lowering.registry import lowers


@lowers("MatMul")
def matmul(builder: Builder, node: Node) -> None:
    builder.float_type(*node.reads)
    a, b = (builder.view(value) for value in node.reads)
    shape = builder.shape(node.output)
    batch = shape[: max(a.rank, b.rank, 2) - 2]
    a = reshaped(builder, a, (1, *a.shape)) if a.rank == 1 else a
    b = reshaped(builder, b, (*b.shape, 1)) if b.rank == 1 else b
    builder.set(node.output, reshaped(builder, multiply(builder, a, b, batch), shape))


@lowers("Gemm")
def gemm(builder: Builder, node: Node) -> None:
    dtype, attributes = builder.float_type(*node.reads), node.attributes
    a, b = (
        builder.view(value).transposed((1, 0) if attributes[flag] else (0, 1))
        for value, flag in zip(node.reads, ("transA", "transB"), strict=False)
    )
    result, addend = multiply(builder, a, b, ()), node.input(2)
    alpha, beta = float(attributes["alpha"]), float(attributes["beta"])
    if addend is not None and beta:
        term = Apply("op::blend", dtype, [result, alpha, builder.view(addend), beta])
    else:
        term = Apply("op::multiply", dtype, [result, alpha])
    is_plain = alpha == 1 and len(term.operands) == 2
    builder.set(node.output, result if is_plain else Chain((node,), result.shape, term))
