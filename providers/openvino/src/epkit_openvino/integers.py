"""Which uses of integers OpenVINO gets right.

It holds int64 in 32 bits, does some integer arithmetic in float32, and saturates 8-bit results.
"""

import numpy as np

from epkit_api import Node, Value
from epkit_api.dims import MAX_SIZE
from epkit_api.ops import Trait, has_trait
from epkit_openvino.indices import INDEXED

_SIZES = {
    "ConstantOfShape": (0,),
    "Expand": (1,),
    "Pad": (1,),
    "Reshape": (1,),
    "Resize": (3,),
    "Slice": (1, 2, 4),
    "Split": (1,),
    "Tile": (1,),
    "TopK": (1,),
}
"""Inputs that mean the same when they are clamped to 32 bits, as the program does."""

_POSITIONS = {"ArgMax": 0, "ArgMin": 0, "NonZero": 0, "Shape": 0, "Size": 0, "TopK": 1}
"""Outputs that count elements, and so fit."""

_QUANTIZED = frozenset("DequantizeLinear GatherBlockQuantized MatMulNBits QuantizeLinear".split())


def why_inexact(node: Node) -> str | None:
    op_type, moves = node.op_type, has_trait(node, Trait.MOVING)
    data = [
        value
        for position, value in enumerate(node.inputs)
        if value and _is_integer(value) and not _is_parameter(node, position, value)
    ]
    data += [
        value
        for position, value in enumerate(node.outputs)
        if value and _is_integer(value) and position != _POSITIONS.get(op_type)
    ]
    if not data:
        return None
    if moves and all(map(_holds_only_sizes, data)):
        return None
    if any(value.dtype == np.int64 for value in data):
        return "OpenVINO narrows int64 to 32 bits"
    if moves or op_type in _QUANTIZED:
        return None
    if op_type == "Cast" and node.output.dtype == np.float32:
        return None
    if any(value.dtype == np.int32 for value in data):
        return "OpenVINO may compute int32 in float32"
    return "OpenVINO's 8-bit arithmetic is inexact: it saturates where ONNX wraps"


def _is_parameter(node: Node, position: int, value: Value) -> bool:
    """Whether an integer input says what to do, rather than being computed with."""
    if position in _SIZES.get(node.op_type, ()) or (node.op_type in INDEXED and position == 1):
        return True
    if not position or value.constant is None or node.domain:
        return False
    # Where no integers are combined, the later constants are axes, counts and the like.
    moves_first = has_trait(node, Trait.MOVING) and not node.is_a("Concat")
    return moves_first or not _is_integer(node.reads[0])


def _holds_only_sizes(value: Value) -> bool:
    """Whether each element is a small number, or at most the length of an axis."""
    return value.contents is not None and all(
        abs(dim) < 2**31 if isinstance(dim, int) else dim.low >= 0 and dim.high <= MAX_SIZE
        for dim in value.contents
    )


def _is_integer(value: Value) -> bool:
    return value.dtype is not None and value.dtype.kind in "iu"
