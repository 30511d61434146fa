"""Conv, and the FusedConv of ONNX Runtime's optimizer."""

from dataclasses import replace

from epkit_api import Node, Value
from epkit_api.ops.contrib import MICROSOFT
from epkit_api.ops.rules.microsoft_fused import ACTIVATIONS
from epkit_api.ops.schema import newest_defaults
from epkit_api.ops.semantics.windows import sliding_windows
from epkit_api.toolkit.views import channels_last
from epkit_cpu.lowering.builder import Builder
from epkit_cpu.lowering.convolving import Convolution, convolver
from epkit_cpu.lowering.copies import dense
from epkit_cpu.lowering.epilogue import Product, Unary
from epkit_cpu.lowering.operators.elementwise import unary_of
from epkit_cpu.lowering.operators.padding import ZeroPadded
from epkit_cpu.lowering.registry import Decline, lowers


@lowers("Conv")
def conv(builder: Builder, node: Node) -> None:
    builder.set(node.output, _convolved(builder, node))


@lowers("FusedConv", domain=MICROSOFT)
def fused_conv(builder: Builder, node: Node) -> None:
    activation, residual = _fused_activation(node), node.input(3)
    result = replace(_convolved(builder, node), activation=activation)
    if residual is not None:
        view = replace(builder.view(residual), shape=result.shape)
        result = replace(result, residual=dense(builder, view, result.order))
    builder.set(node.output, result)


def with_bias(builder: Builder, product: Product, bias: Value | None) -> Product:
    if bias is None:
        return product
    numbers = bias.constant.read() if bias.constant else dense(builder, builder.view(bias))
    return replace(product, bias=numbers)


def _convolved(builder: Builder, node: Node) -> Product:
    x, weights = node.reads[:2]
    builder.require_floats(*node.reads)
    shape, layout = builder.shape(node.output), weights.static_shape
    if layout is None or 0 in layout or len(shape) > 5:
        raise Decline
    columns, depth, *kernel = layout
    windows = sliding_windows(node.attributes, builder.shape(x)[2:], kernel)
    padding = builder.pending(x, ZeroPadded)
    if padding and padding.amounts[0] == padding.amounts[1] == (0, 0):
        view, nodes = padding.source, (*padding.nodes, node)
        windows = [
            window._replace(size=size, before=window.before + before, after=window.after + after)
            for window, size, (before, after) in zip(
                windows, view.shape[2:], padding.amounts[2:], strict=True
            )
        ]
    else:
        view, nodes = builder.view(x), (node,)
    described = Convolution(view, weights, windows, node.attributes["group"], columns, depth)
    launch = convolver(builder, node, described)
    result = Product(nodes, shape, channels_last(len(shape)), launch, takes_rows=True)
    return with_bias(builder, result, node.input(2))


def _fused_activation(node: Node) -> Unary | None:
    name = node.attributes.get("activation", "")
    given = node.attributes.get("activation_params", ())
    if name == "Clip":
        return Unary("CLIP", *given)
    if not name:
        return None
    attributes = dict(zip(ACTIVATIONS[name], given, strict=True))
    return unary_of(name, {**newest_defaults("", name), **attributes})
