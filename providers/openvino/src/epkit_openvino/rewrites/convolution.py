"""ConvTranspose with explicit padding, since OpenVINO derives other amounts than ONNX does."""

from epkit_api import Node, Unsupported
from epkit_api.dims import static
from epkit_api.ops.semantics.windows import transposed_windows
from epkit_openvino.rewrites.steps import Rule, Steps


def _transposed(node: Node, steps: Steps) -> None:
    attributes = dict(node.attributes)
    if not attributes.get("output_shape") and not attributes["auto_pad"].startswith("SAME"):
        return
    sizes, kernel = ((value.shape or ())[2:] for value in node.reads[:2])
    windows = transposed_windows(attributes, sizes, taps) if (taps := static(kernel)) else []
    before, after = static(w.before for w in windows), static(w.after for w in windows)
    if not before or not after:
        raise Unsupported("OpenVINO pads it differently, and the right padding varies")
    attributes.pop("output_shape", None)
    attributes["auto_pad"] = "NOTSET"
    attributes["pads"] = (*before, *[max(amount, 0) for amount in after])
    attributes["output_padding"] = tuple(max(-amount, 0) for amount in after)
    steps.finish(node.op_type, *node.inputs, **attributes)


RULES: dict[str, Rule] = {"ConvTranspose": _transposed}
