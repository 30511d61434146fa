"""Uses of operators for which OpenVINO's answer differs from ONNX's."""

from collections.abc import Callable

from epkit_api import Node

_ALWAYS = {
    "Mod": "OpenVINO's remainder is inexact for large quotients",
    "ReduceMax": "OpenVINO's maximum is never below the least finite number",
    "ReduceMin": "OpenVINO's minimum is never above the greatest finite number",
    "Shrink": "OpenVINO turns infinities into NaN here",
    "ThresholdedRelu": "OpenVINO turns infinities into NaN here",
}


def why_deviating(node: Node) -> str | None:
    rule = None if node.domain else _RULES.get(node.op_type)
    return rule(node) if rule else _ALWAYS.get(node.op_type)


def _attention(node: Node) -> str | None:
    if any(node.attributes.get(f"{side}_window_size", -1) != -1 for side in ("left", "right")):
        return "OpenVINO ignores attention's window"
    if node.attributes.get("is_causal") and node.input(4):
        return "OpenVINO aligns the causal mask differently when there is a past"
    return None


def _average_pool(node: Node) -> str | None:
    if node.attributes.get("ceil_mode") and node.attributes.get("count_include_pad"):
        return "OpenVINO counts the padding differently in ceil mode"
    return None


def _lstm(node: Node) -> str | None:
    return "OpenVINO ignores peepholes" if node.input(7) else None


_RULES: dict[str, Callable[[Node], str | None]] = {
    "Attention": _attention,
    "AveragePool": _average_pool,
    "LSTM": _lstm,
}
