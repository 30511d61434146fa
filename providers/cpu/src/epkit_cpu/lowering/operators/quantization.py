"""Between floats and 8-bit codes, and the elementwise operators from codes to codes."""

import numpy as np

from epkit_api import Node, Value
from epkit_api.ops.contrib import MICROSOFT
from epkit_api.toolkit.quantized import Quantization, quantized_by
from epkit_cpu.lowering.builder import FLOAT, Builder
from epkit_cpu.lowering.chain import Chain, Operands, Term, apply
from epkit_cpu.lowering.copies import dense, reshaped
from epkit_cpu.lowering.epilogue import Product, Unary
from epkit_cpu.lowering.integer.nodes import BYTES, DOMAIN, in_plain_bytes
from epkit_cpu.lowering.integer.results import UNBOUNDED, Addition, Requantized
from epkit_cpu.lowering.registry import Decline, lowers
from epkit_cpu.plan.view import View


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
    operands.finish(_shifted(steps, _spread(builder, node, zero_point)) if zero_point else steps)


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
    _set_chain(builder, node, apply("MUL", codes, _spread(builder, node, node.reads[1])))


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


@lowers("CombineCodes", domain=DOMAIN)
def binary_group(builder: Builder, node: Node) -> None:
    group = node.attributes["group"]
    (a, b), result = (side.quantization for side in group.inputs), group.output.quantization
    addition = Addition((a, b), result, group.bounds)
    if group.operator.is_a("Add") and _add_on_tiles(builder, node, node.reads, addition):
        return
    sides = [
        apply("MUL", _centered(builder, value, side), float(side.scale))
        for value, side in zip(node.reads, (a, b), strict=True)
    ]
    total = apply(group.operator.op_type.upper(), *sides)
    if group.bounds != UNBOUNDED:
        total = apply(Unary("CLIP", *group.bounds), total)
    steps, zero_point = apply("DIV", total, float(result.scale)), float(result.zero_point)
    _set_chain(builder, node, _shifted(steps, zero_point) if zero_point else steps)


@lowers("QLinearAdd", "QLinearMul", domain=MICROSOFT)
def linear_binary(builder: Builder, node: Node) -> None:
    values = [value for value in (node.input(0), node.input(3)) if value]
    a, b, result = (
        Quantization.of(node.input(at), node.input(at + 1), node.output.dtype, None)
        for at in (1, 4, 6)
    )
    if a is None or b is None or result is None:
        raise Decline
    adds, addition = node.op_type == "QLinearAdd", Addition((a, b), result, rounds_last=True)
    if adds and _add_on_tiles(builder, node, values, addition):
        return
    x, y = _centered(builder, values[0], a), _centered(builder, values[1], b)
    x_ratio, y_ratio = (float(side.scale) / float(result.scale) for side in (a, b))
    if adds:
        steps = apply("ADD", apply("MUL", x, x_ratio), apply("MUL", y, y_ratio))
    else:
        steps = apply("MUL", apply("MUL", x, y), x_ratio * float(b.scale))
    _set_chain(builder, node, apply("ADD", steps, float(result.zero_point)))


def _add_on_tiles(builder: Builder, node: Node, values: list[Value], addition: Addition) -> bool:
    """Give the addition to a pending product that makes either side. Tell if one took it."""
    for own in (0, 1):
        if pending := builder.pending(values[own], Requantized):
            ordered = addition._replace(sides=(addition.sides[own], addition.sides[1 - own]))
            if added := pending.plus(node, builder.view(values[1 - own]), ordered):
                builder.set(node.output, added)
                return True
    return False


def _set_chain(builder: Builder, node: Node, term: Term) -> None:
    output = node.output
    builder.set(output, Chain((node,), builder.shape(output), builder.dtype(output), term))


def _centered(builder: Builder, codes: Value, quantization: Quantization) -> Term:
    view, zero_point = builder.view(codes), float(quantization.zero_point)
    return apply("SUB", view, zero_point) if zero_point else view


def _shifted(steps: Term, zero_point: Term | float) -> Term:
    """Storing a code rounds and saturates it, but ties are settled before the zero point."""
    return apply("ADD", apply(Unary("ROUND"), steps), zero_point)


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
