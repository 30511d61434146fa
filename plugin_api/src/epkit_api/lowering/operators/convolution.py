"""Conv, CausalConvWithState, and the FusedConv of ONNX Runtime's optimizer."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from epkit_api.dims import static
from epkit_api.graph import Node, Value
from epkit_api.lowering.builder import Decline
from epkit_api.lowering.copies import copy_parts, reshaped, scalar
from epkit_api.lowering.emitter import Emitter
from epkit_api.lowering.finishing import Result, activated, plus
from epkit_api.lowering.operators import lowers
from epkit_api.lowering.operators.padding import ZeroPadded
from epkit_api.lowering.primitives import Convolution
from epkit_api.lowering.terms import Activation, activation_of
from epkit_api.ops import ACTIVATIONS, MICROSOFT, newest_defaults
from epkit_api.ops.semantics.windows import sliding_windows
from epkit_api.toolkit.views import View, channels_last


def convolution_of(x: View, filters: View, attributes: Mapping[str, Any]) -> Convolution:
    if (layout := static(filters.shape)) is None or 0 in layout:
        raise Decline("its filters must have a fixed shape, and not be empty")
    groups = attributes["group"]
    x = replace(x, shape=(x.shape[0], layout[1] * groups, *x.shape[2:]))
    return Convolution(x, filters, sliding_windows(attributes, x.shape[2:], layout[2:]), groups)


def with_bias(builder: Emitter, result: Result, bias: Value | None) -> Result:
    if bias is None:
        return result
    by_channel = (result.shape[1], *[1] * (len(result.shape) - 2))
    return plus(builder, result, reshaped(builder, builder.view(bias), by_channel))


@lowers("Conv")
@lowers("FusedConv", domain=MICROSOFT)
def conv(builder: Emitter, node: Node) -> None:
    builder.float_type(*node.reads)
    result = with_bias(builder, builder.conv(_convolution(builder, node)), node.input(2))
    if residual := node.input(3):
        result = plus(builder, result, replace(builder.view(residual), shape=result.shape))
    if node.attributes.get("activation"):
        result = activated(builder, result, _fused_activation(node))
    builder.set(node.output, result)


@lowers("CausalConvWithState")
@lowers("CausalConvWithState", domain=MICROSOFT)
def causal_conv(builder: Emitter, node: Node) -> None:
    dtype, dilation = builder.float_type(*node.reads), node.attributes["dilation"]
    x, filters = map(builder.view, node.reads[:2])
    (batch, _, length), (channels, _, taps) = x.shape, filters.shape
    state = (batch, channels, (taps - 1) * dilation)
    past = builder.optional_view(node.input(3)) or scalar(builder, 0, dtype).broadcast_to(state)
    history = builder.new((batch, channels, state[2] + length), dtype, channels_last(3))
    copy_parts(builder, [past, x], 2, history)
    conv = convolution_of(history, filters, {"group": channels, "dilations": [dilation]})
    result = with_bias(builder, builder.conv(conv), node.input(2))
    if node.attributes["activation"] != "none":
        result = activated(builder, result, Activation("Swish", (1.0,)))
    builder.set(node.outputs[0], result)
    builder.set_all(node, None, history.sliced(2, length, state[2]))


def _convolution(builder: Emitter, node: Node) -> Convolution:
    x, filters = node.reads[0], builder.view(node.reads[1])
    padding = builder.pending(x, ZeroPadded)
    if not padding or not padding.amounts[0] == padding.amounts[1] == (0, 0):
        return convolution_of(builder.view(x), filters, node.attributes)
    builder.nodes = (*padding.nodes, node)
    source = padding.source
    conv = convolution_of(replace(source, shape=builder.shape(x)), filters, node.attributes)
    windows = [
        window._replace(size=size, before=window.before + before, after=window.after + after)
        for window, size, (before, after) in zip(
            conv.windows, source.shape[2:], padding.amounts[2:], strict=True
        )
    ]
    shape = (*conv.input.shape[:2], *source.shape[2:])
    return conv._replace(input=replace(source, shape=shape), windows=windows)


def _fused_activation(node: Node) -> Activation:
    name, given = node.attributes["activation"], node.attributes.get("activation_params", ())
    if name == "Clip":
        return Activation(name, tuple(map(float, given)))
    attributes = dict(zip(ACTIVATIONS[name], given, strict=True))
    return activation_of(name, {**newest_defaults("", name), **attributes})
