"""Uses of operators for which OpenVINO's answer differs from ONNX's."""

from collections.abc import Callable

from epkit_api import Node

_ALWAYS = {
    "DFT": "OpenVINO's transform is too inexact for small components",
    "GroupQueryAttention": "OpenVINO does not check the sequence lengths",
    "LogSoftmax": "OpenVINO rounds log-probabilities near 0 to 0",
    "Mod": "OpenVINO's remainder is inexact for large quotients",
    "MultiHeadAttention": "OpenVINO applies the bias, the past and the causal mask differently",
    "ReduceMax": "OpenVINO's maximum is never below the least finite number",
    "ReduceMin": "OpenVINO's minimum is never above the greatest finite number",
    "Shrink": "OpenVINO turns infinities into NaN here",
    "SoftmaxCrossEntropyLoss": "OpenVINO rounds losses near 0 to 0",
    "ThresholdedRelu": "OpenVINO turns infinities into NaN here",
}


def why_deviating(node: Node) -> str | None:
    rule = _RULES.get(node.op_type)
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


def _fused_gemm(node: Node) -> str | None:
    is_known = node.attributes.get("activation") in ("Relu", "LeakyRelu")
    return None if is_known else "OpenVINO takes any fused activation for a Relu"


def _lstm(node: Node) -> str | None:
    return "OpenVINO ignores peepholes" if node.input(7) else None


def _resize(node: Node) -> str | None:
    for name, plain in (
        ("antialias", 0),
        ("exclude_outside", 0),
        ("keep_aspect_ratio_policy", "stretch"),
    ):
        if node.attributes.get(name, plain) != plain:
            return f"OpenVINO does not follow Resize's {name}"
    return None


def _roi_align(node: Node) -> str | None:
    is_max = node.attributes.get("mode") == "max"
    return "OpenVINO takes the maximum of other samples" if is_max else None


def _skip_rms_norm(node: Node) -> str | None:
    return "OpenVINO applies the bias differently" if node.input(3) else None


def _space_to_depth(node: Node) -> str | None:
    return "OpenVINO ignores the mode" if node.attributes.get("mode", "DCR") != "DCR" else None


def _tile(node: Node) -> str | None:
    is_fixed = node.reads[1].constant is not None
    return None if is_fixed else "OpenVINO may leave the result unwritten if the repeats vary"


def _unique(node: Node) -> str | None:
    return None if node.attributes.get("sorted", 1) else "OpenVINO orders the elements differently"


_RULES: dict[str, Callable[[Node], str | None]] = {
    "Attention": _attention,
    "AveragePool": _average_pool,
    "FusedGemm": _fused_gemm,
    "LSTM": _lstm,
    "Resize": _resize,
    "RoiAlign": _roi_align,
    "SkipSimplifiedLayerNormalization": _skip_rms_norm,
    "SpaceToDepth": _space_to_depth,
    "Tile": _tile,
    "Unique": _unique,
}
