"""Microsoft's GELUs and FusedMatMul, as the products and chains that they stand for."""

from dataclasses import replace

import numpy as np

from epkit_api import Node
from epkit_api.ops.contrib import MICROSOFT
from epkit_cpu.lowering.builder import FLOAT, Builder
from epkit_cpu.lowering.chain import Chain, Operands, apply
from epkit_cpu.lowering.epilogue import Product, Unary
from epkit_cpu.lowering.operators.elementwise import lower_unary
from epkit_cpu.lowering.operators.matmul import matrix_product
from epkit_cpu.lowering.packing import BATCH_RANK, packed
from epkit_cpu.lowering.registry import Decline, lowers


@lowers("BiasGelu", "FastGelu", "Gelu", domain=MICROSOFT)
def biased_gelu(builder: Builder, node: Node) -> None:
    x, bias = node.reads[0], node.input(1)
    function = Unary("GELU_TANH" if node.op_type == "FastGelu" else "GELU")
    if bias is None:
        lower_unary(builder, node, function)
        return
    builder.require_floats(x, bias)
    product = builder.pending(x, Product)
    shift = product.per_column(bias.constant.read()) if product and bias.constant else None
    if product and shift is not None and (shifted := product.affine(node, None, shift)):
        builder.set(node.output, replace(shifted, activation=function))
    else:
        operands = Operands(builder, node, node.reads)
        operands.finish(apply(function, apply("ADD", *operands.terms)))


@lowers("QuickGelu", domain=MICROSOFT)
def quick_gelu(builder: Builder, node: Node) -> None:
    lower_unary(builder, node, Unary("SWISH", node.attributes["alpha"]))


@lowers("BiasSplitGelu", domain=MICROSOFT)
def bias_split_gelu(builder: Builder, node: Node) -> None:
    builder.require_floats(*node.reads)
    views, half = [builder.view(value) for value in node.reads], builder.shape(node.output)[-1]
    value, gate = (
        apply("ADD", *(view.sliced(view.rank - 1, start, half) for view in views))
        for start in (0, half)
    )
    term = apply("MUL", value, apply(Unary("GELU"), gate))
    builder.set(node.output, Chain((node,), builder.shape(node.output), FLOAT, term))


@lowers("BiasAdd", domain=MICROSOFT)
def bias_add(builder: Builder, node: Node) -> None:
    builder.require_floats(*node.reads)
    operands = Operands(builder, node, node.reads)
    x, bias, skip = operands.terms
    operands.finish(apply("ADD", apply("ADD", x, bias), skip))


@lowers("FusedMatMul", "TransposeMatMul", domain=MICROSOFT)
def fused_matmul(builder: Builder, node: Node) -> None:
    (a, b), shape, alpha = node.reads, builder.shape(node.output), node.attributes["alpha"]
    builder.require_floats(a, b)
    if not all(2 <= len(builder.shape(value)) <= BATCH_RANK + 2 for value in (a, b)):
        raise Decline
    left_axes, right_axes = _axes(builder, node, 0), _axes(builder, node, 1)
    left = builder.view(a).transposed(left_axes)
    right = packed(builder, b, lambda view: view.transposed(right_axes), ("matrices", right_axes))
    result = matrix_product(builder, node, left, right, shape)
    if alpha == 1:
        builder.set(node.output, result)
    elif isinstance(shape[-1], int):
        builder.set(node.output, replace(result, scale=np.full(shape[-1], alpha, FLOAT)))
    else:
        term = apply("MUL", result.emit(builder), alpha)
        builder.set(node.output, Chain((node,), shape, FLOAT, term))


def _axes(builder: Builder, node: Node, index: int) -> tuple[int, ...]:
    """How an operand is transposed."""
    axes, letter = list(range(len(builder.shape(node.reads[index])))), "AB"[index]
    if node.attributes.get(f"transBatch{letter}"):
        axes.insert(len(axes) - 2, axes.pop(0))
    if node.attributes[f"trans{letter}"]:
        axes[-2:] = axes[-1], axes[-2]
    return tuple(axes)
