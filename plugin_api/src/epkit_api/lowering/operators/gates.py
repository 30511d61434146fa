"""Gated linear units, and Microsoft's gates around linear attention and shared experts."""

from epkit_api.dims import maximum
from epkit_api.graph import Node
from epkit_api.lowering.chains import Operands, chained
from epkit_api.lowering.copies import reshaped
from epkit_api.lowering.emitter import Emitter
from epkit_api.lowering.lines import normalized
from epkit_api.lowering.operators import lowers
from epkit_api.lowering.primitives import Norm
from epkit_api.lowering.terms import activation_of
from epkit_api.ops.contrib import MICROSOFT


@lowers("GeGLU", "SwiGLU")
def gated_linear_unit(builder: Emitter, node: Node) -> None:
    builder.float_type(*node.reads)
    function, parameters = activation_of("Gelu" if node.is_a("GeGLU") else "Swish", node.attributes)
    operands = Operands(builder, node, node.reads)
    gate, value = operands.terms
    operands.finish(builder.apply("Mul", builder.apply(function, gate, *parameters), value))


@lowers("GatedAdd", domain=MICROSOFT)
def gated_add(builder: Emitter, node: Node) -> None:
    builder.float_type(*node.reads)
    operands = Operands(builder, node, node.reads)
    x, y, gate = operands.terms
    operands.finish(builder.apply("Add", x, builder.apply("Mul", y, gate)))


@lowers("GatedRMSNorm", domain=MICROSOFT)
def gated_rms_norm(builder: Emitter, node: Node) -> None:
    builder.float_type(*node.reads)
    f, (x, scale) = builder.apply, map(builder.view, node.reads[:2])
    size = scale.shape[0]
    groups = reshaped(builder, x, (*x.shape[:-1], x.shape[-1] // maximum(size, 1), size))
    norm = Norm(float(node.attributes["epsilon"]), False, scale)
    plain = reshaped(builder, normalized(builder, groups, [x.rank], norm), x.shape)
    operands = Operands(builder, node, node.reads[2:])
    (gate,), is_sigmoid = operands.terms, node.attributes["activation"] == "sigmoid"
    operands.finish(f("Mul", plain, f("Sigmoid", gate) if is_sigmoid else f("Swish", gate, 1.0)))


@lowers("LinearAttentionGate", domain=MICROSOFT)
def linear_attention_gate(builder: Emitter, node: Node) -> None:
    f, dtype, a = builder.apply, builder.float_type(node.reads[0]), builder.view(node.reads[0])
    bias, scale = (reshaped(builder, builder.view(v), a.shape[-1:]) for v in node.reads[1:3])
    wide = a if dtype == bias.dtype else f("Cast", a, dtype=bias.dtype)
    decay = f("Mul", f("Softplus", f("Add", wide, bias)), scale)
    builder.set(node.outputs[0], chained(builder, a.shape, decay, dtype))
    if node.has_output(1):
        beta = f("Sigmoid", builder.view(node.reads[3]))
        builder.set(node.outputs[1], chained(builder, a.shape, beta, dtype))
