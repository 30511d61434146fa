"""Which statistics a normalization uses, and in what precision."""

from epkit_api.errors import InvalidModel
from epkit_api.graph import DType, DTypes, ElementType, Node, dtype_from_onnx

_FLOAT_TYPES = (ElementType.FLOAT, ElementType.DOUBLE, ElementType.FLOAT16, ElementType.BFLOAT16)
FLOATS = DTypes("float double float16 bfloat16")


def is_training(node: Node) -> bool:
    """Whether a BatchNormalization uses the batch's own statistics."""
    if node.version < 14:
        return any(node.outputs[1:])
    return bool(node.attributes["training_mode"])


def stash_dtype(node: Node) -> DType:
    """The type of the statistics of a layer, group or RMS normalization."""
    number = node.attributes["stash_type"]
    if number not in _FLOAT_TYPES:
        raise InvalidModel(f"{node}: stash_type must name a float type, but is {number}")
    return dtype_from_onnx(number)
