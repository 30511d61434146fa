"""Uses of operators for which OpenVINO's answer differs from ONNX's."""

from collections.abc import Callable

from epkit_api import Node
from epkit_api.dims import bounds, exact_quotient
from epkit_api.ops.semantics.resizing import scales_position

_MOST_COPIES = 256

_ALWAYS = {
    "DFT": "OpenVINO's transform is too inexact for small components",
    "GroupQueryAttention": "OpenVINO does not check the sequence lengths",
    "LogSoftmax": "OpenVINO rounds log-probabilities near 0 to 0",
    "MeanVarianceNormalization": "OpenVINO adds its epsilon elsewhere",
    "Mod": "OpenVINO's remainder is inexact for large quotients",
    "MultiHeadAttention": "OpenVINO applies the bias, the past and the causal mask differently",
    "ReduceMax": "OpenVINO's maximum is never below the least finite number",
    "ReduceMin": "OpenVINO's minimum is never above the greatest finite number",
    "ReverseSequence": "OpenVINO rejects a length of 0",
    "Scatter": "OpenVINO does not check the indices",
    "Shrink": "OpenVINO turns infinities into NaN here",
    "SoftmaxCrossEntropyLoss": "OpenVINO rounds losses near 0 to 0",
    "ThresholdedRelu": "OpenVINO turns infinities into NaN here",
}


def why_deviating(node: Node) -> str | None:
    rule = _RULES.get(node.op_type)
    return rule(node) if rule else _ALWAYS.get(node.op_type)


def _attention(node: Node) -> str | None:
    if node.domain and node.attributes.get("scale"):
        return "OpenVINO ignores the scale"
    if node.attributes.get("past_present_share_buffer"):
        return "OpenVINO is not known to keep past and present in one buffer"
    if any(node.attributes.get(f"{side}_window_size", -1) != -1 for side in ("left", "right")):
        return "OpenVINO ignores attention's window"
    if node.attributes.get("is_causal") and node.input(4):
        return "OpenVINO aligns the causal mask differently when there is a past"
    return None


def _average_pool(node: Node) -> str | None:
    attributes = node.attributes
    counts_padding = attributes.get("count_include_pad") and any(attributes.get("pads") or ())
    if attributes.get("ceil_mode") and counts_padding:
        return "OpenVINO counts the padding differently in ceil mode"
    return None


def _fused_gemm(node: Node) -> str | None:
    is_known = node.attributes.get("activation") in ("Relu", "LeakyRelu")
    return None if is_known else "OpenVINO takes any fused activation for a Relu"


def _gather_elements(node: Node) -> str | None:
    data, indices = (list(value.shape or ()) for value in node.reads)
    del data[node.attributes["axis"]], indices[node.attributes["axis"]]
    return None if data == indices else "OpenVINO needs an index for each place on the other axes"


def _grid_sample(node: Node) -> str | None:
    if (node.attributes["mode"], node.attributes["padding_mode"]) == ("nearest", "reflection"):
        return "OpenVINO takes the other neighbour of a reflected position that lies between two"
    return None


def _factors(node: Node) -> str | None:
    has_zero = 0 in [node.attributes.get(name) for name in ("alpha", "beta", "gamma")]
    return "OpenVINO takes a factor of 0 for the default" if has_zero else None


def _lrn(node: Node) -> str | None:
    if node.attributes["bias"] % 1:
        return "OpenVINO drops the bias's fraction"
    return None if node.attributes["size"] % 2 else "OpenVINO sums other channels for an even size"


def _one_hot(node: Node) -> str | None:
    return "OpenVINO ignores negative indices before opset 11" if node.version < 11 else None


def _pad(node: Node) -> str | None:
    if (value := node.input(2)) and value.constant is None:
        return "OpenVINO keeps the padding value of an earlier run"
    if (amounts := node.reads[1].contents) is None:
        return "OpenVINO does not check the amounts, and these depend on data"
    may_crop = any(bounds(amount)[0] < 0 for amount in amounts)
    if node.attributes["mode"] != "constant" and may_crop:
        return "OpenVINO does not crop before it repeats or reflects"
    return None


def _quantization(node: Node) -> str | None:
    # Of a tensor's axes, OpenVINO can quantize along the first two.
    is_usual = node.op_type == "DequantizeLinear" or node.attributes["axis"] in (0, 1)
    if is_usual and all(value.constant for value in node.reads):
        return None
    if node.attributes.get("block_size"):
        return "OpenVINO is unreliable on blocks, but for those of weights"
    if node.op_type == "QuantizeLinear" and not all(
        value.constant and value.constant.size == 1 for value in node.reads[1:]
    ):
        return "OpenVINO is unreliable unless one constant scale serves the whole tensor"
    return None


def _range(node: Node) -> str | None:
    is_real = node.output.dtype is not None and node.output.dtype.kind == "f"
    return "OpenVINO counts the steps of a fractional range differently" if is_real else None


def _recurrence(node: Node) -> str | None:
    if node.input(4):
        return "OpenVINO does not always follow the sequence lengths, and does not check them"
    if node.input(7):
        return "OpenVINO ignores peepholes"
    if node.attributes.get("input_forget") or node.attributes.get("clip"):
        return "OpenVINO does not follow input_forget and clip"
    if not set(node.attributes.get("activations") or ()) <= {"Relu", "Sigmoid", "Tanh"}:
        return "OpenVINO has no such activation"
    functions = node.attributes.get("activations") or ()
    half = len(functions) // 2
    if node.attributes["direction"] == "bidirectional" and functions[:half] != functions[half:]:
        return "OpenVINO uses the same activations in both directions"
    return None


def _reduction(node: Node) -> str | None:
    axes = node.input(1)
    if node.attributes.get("noop_with_empty_axes") and (axes is None or axes.shape == (0,)):
        return "OpenVINO skips the whole operator if there are no axes, and not only the sum"
    return None


def _resize(node: Node) -> str | None:
    for name, plain in (
        ("antialias", 0),
        ("exclude_outside", 0),
        ("keep_aspect_ratio_policy", "stretch"),
    ):
        if node.attributes.get(name, plain) != plain:
            return f"OpenVINO does not follow Resize's {name}"
    old, new = node.reads[0].shape or (), node.output.shape or ()
    if len(old) < 3 or old[:2] != new[:2]:
        return "OpenVINO is unreliable unless the batch and the channels keep their sizes"
    scales = node.reads[-1].constant
    if node.is_a("Upsample") and scales and (scales.read() < 1).any():
        return "OpenVINO takes other neighbours where Upsample shrinks"
    if node.attributes["mode"] == "nearest" and not _has_exact_positions(node):
        return "OpenVINO rounds positions in float32, and so may take the wrong neighbour"
    return None


def _has_exact_positions(resize: Node) -> bool:
    """Whether each axis is scaled by a whole number of sixteenths."""
    if resize.attributes.get("coordinate_transformation_mode") == "align_corners":
        return False
    scales = resize.input(scales_position(resize))
    if scales and scales.shape != (0,):
        return scales.constant is not None and not (scales.constant.read() * 16 % 1).any()
    pairs = zip(resize.reads[0].shape or (), resize.output.shape or (), strict=True)
    return all(isinstance(exact_quotient(16 * new, old), int) for old, new in pairs)


def _roi_align(node: Node) -> str | None:
    if node.attributes.get("mode") == "max":
        return "OpenVINO takes the maximum of other samples"
    is_aligned = node.attributes.get("coordinate_transformation_mode") == "half_pixel"
    if node.version >= 16 and is_aligned and not node.attributes["sampling_ratio"]:
        return "OpenVINO gives NaN for a region without area"
    return None


def _skip_norm(node: Node) -> str | None:
    has_statistics = node.has_output(1) or node.has_output(2)
    return "OpenVINO gives other statistics" if has_statistics else None


def _skip_rms_norm(node: Node) -> str | None:
    return "OpenVINO applies the bias differently" if node.input(3) else _skip_norm(node)


def _slice(node: Node) -> str | None:
    steps = node.input(4)
    if steps and (
        steps.contents is None or any(max(map(abs, bounds(s))) > 2**30 for s in steps.contents)
    ):
        return "OpenVINO overflows on a step that may be near 2**31"
    return None


def _space_to_depth(node: Node) -> str | None:
    return "OpenVINO ignores the mode" if node.attributes.get("mode", "DCR") != "DCR" else None


def _tile(node: Node) -> str | None:
    repeats = node.reads[1].constant
    if repeats is None or repeats.read().max(initial=0) > _MOST_COPIES:
        return "OpenVINO's Tile is unreliable, and only a few fixed repeats become a Concat"
    return None


def _top_k(node: Node) -> str | None:
    is_known = node.reads[1].contents is not None
    return None if is_known else "OpenVINO fails if k is 0, and this one depends on data"


def _unique(node: Node) -> str | None:
    if node.attributes.get("axis") is not None:
        return "OpenVINO is unreliable on unique slices"
    return None if node.attributes.get("sorted", 1) else "OpenVINO orders the elements differently"


_RULES: dict[str, Callable[[Node], str | None]] = {
    "Attention": _attention,
    "AveragePool": _average_pool,
    "DequantizeLinear": _quantization,
    "FusedGemm": _fused_gemm,
    "GatherElements": _gather_elements,
    "GridSample": _grid_sample,
    "GRU": _recurrence,
    "HardSigmoid": _factors,
    "LRN": _lrn,
    "LSTM": _recurrence,
    "OneHot": _one_hot,
    "Pad": _pad,
    "QuantizeLinear": _quantization,
    "Range": _range,
    **dict.fromkeys(["ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceSumSquare"], _reduction),
    "Resize": _resize,
    "RNN": _recurrence,
    "RoiAlign": _roi_align,
    "Selu": _factors,
    "SkipLayerNormalization": _skip_norm,
    "SkipSimplifiedLayerNormalization": _skip_rms_norm,
    "Slice": _slice,
    "SpaceToDepth": _space_to_depth,
    "Tile": _tile,
    "TopK": _top_k,
    "Unique": _unique,
    "Upsample": _resize,
}
