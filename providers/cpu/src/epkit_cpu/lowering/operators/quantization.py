"""Between floats and 8-bit codes, and from codes to codes by a table."""

import numpy as np

from epkit_api import Node, Value
from epkit_api.ops.contrib import MICROSOFT
from epkit_api.toolkit.quantized import quantized_by
from epkit_api.toolkit.views import View
from epkit_cpu.lowering.builder import FLOAT, Builder
from epkit_cpu.lowering.chain import Chain, Operands, Term, apply
from epkit_cpu.lowering.copies import dense, reshaped
from epkit_cpu.lowering.epilogue import Product, Unary
from epkit_cpu.lowering.integer.codes import BYTES, in_plain_bytes
from epkit_cpu.lowering.integer.results import Requantized
from epkit_cpu.lowering.registry import Decline, lowers
from epkit_cpu.lowering.stand_ins import DOMAIN


@lowers("QuantizeLinear")
@lowers("QuantizeLinear", domain=MICROSOFT)
def quantize(builder: Builder, node: Node) -> None:
    x = node.reads[0]
    builder.require_floats(x, node.reads[1])
    if node.output.dtype not in BYTES or any(map(node.attributes.get, ("block_size", "precision"))):
        raise Decline
    product = builder.pending(x, Product)
    result = product and in_plain_bytes(quantized_by(node))
    if product and result and (codes := Requantized.of(node, product, result.quantization)):
        builder.set(node.output, codes)
        return
    operands = Operands(builder, node, [x])
    steps = apply("DIV", *operands.terms, _spread(builder, node, node.reads[1]))
    zero_point = _zero_point(node)
    if zero_point:  # storing a code rounds and saturates it, but ties are settled before this
        steps = apply("ADD", apply(Unary("ROUND"), steps), _spread(builder, node, zero_point))
    operands.finish(steps)


@lowers("DequantizeLinear")
@lowers("DequantizeLinear", domain=MICROSOFT)
def dequantize(builder: Builder, node: Node) -> None:
    x, zero_point = node.reads[0], _zero_point(node)
    builder.require_floats(node.reads[1], node.output)
    is_exact = x.dtype in BYTES or (x.dtype == np.int32 and zero_point is None)
    if not is_exact or node.attributes.get("block_size"):
        raise Decline
    codes: Term = builder.view(x)
    if zero_point:
        codes = apply("SUB", codes, _spread(builder, node, zero_point))
    reals = apply("MUL", codes, _spread(builder, node, node.reads[1]))
    builder.set(node.output, Chain((node,), builder.shape(node.output), FLOAT, reals))


@lowers("DynamicQuantizeLinear")
def dynamic_quantize(builder: Builder, node: Node) -> None:
    builder.require_floats(node.reads[0])
    x = builder.view(node.reads[0])
    order, byte = builder.order(x), np.dtype(np.uint8)
    codes, scale, zero = builder.new(x.shape, byte, order), builder.new(()), builder.new((), byte)
    builder.emit(
        "dynamic_quantize",
        input=dense(builder, x, order),
        count=x.size,
        output=codes,
        scale=scale,
        zero_point=zero,
    )
    for value, result in zip(node.outputs, (codes, scale, zero), strict=False):
        if value is not None:
            builder.set(value, result)


@lowers("Lookup", domain=DOMAIN)
def lookup(builder: Builder, node: Node) -> None:
    table = node.attributes["table"]
    if pending := builder.pending(node.reads[0], Requantized):
        builder.set(node.output, pending.through(node, table))
        return
    x = builder.view(node.reads[0])
    order = builder.order(x)
    output = builder.new(x.shape, table.dtype, order)
    builder.emit(
        "lookup", input=dense(builder, x, order), table=View.of(table), output=output, count=x.size
    )
    builder.set(node.output, output)


def _zero_point(node: Node) -> Value | None:
    """The node's, unless it is known to be zero."""
    value = node.input(2)
    return None if value and value.constant and not value.constant.read().any() else value


def _spread(builder: Builder, node: Node, parameter: Value) -> View:
    """A scale or a zero point, in a shape that broadcasts to the data's."""
    constant, rank = parameter.constant, len(builder.shape(node.output))
    view = View.of(constant.read().astype(FLOAT)) if constant else builder.view(parameter)
    axis = node.attributes["axis"]
    if view.size == 1 or not -rank <= axis < rank:
        return reshaped(builder, view, ())
    return reshaped(builder, view, (view.size, *[1] * (rank - 1 - axis % rank)))
