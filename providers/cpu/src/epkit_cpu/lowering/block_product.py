"""The steps that multiply rows by a packed BlockMatrix."""

import math
from typing import Any

import numpy as np

from epkit_api import Node
from epkit_api.dims import Dim, ceil_divide
from epkit_api.lowering import Epilogue, View
from epkit_api.toolkit.support import record
from epkit_cpu.lowering.emitter import CpuEmitter

# As in the kernels' header.
_LONGEST_SPAN, _SPAN_BYTES, _SPARE_ROWS, _PIECE_DEPTH = 32, 44, 3, 256
_INT8_ACCURACY = 4


def allows_integers(node: Node, bits: int) -> bool:
    """Whether the node lets its rows be rounded to 8 bits, and the kernels can."""
    return node.attributes.get("accuracy_level") == _INT8_ACCURACY and bits >= 4


@record
class BlockProduct:
    """A Product's launch."""

    builder: CpuEmitter
    left: View
    matrix: dict[str, Any]
    in_integers: bool

    def __call__(self, output: View, epilogue: Epilogue) -> None:
        self.builder.emit(
            "block_matmul_integers" if self.in_integers else "block_matmul",
            operations=self.operations,
            in_integers=self.in_integers,
            **self.arguments(output, epilogue),
        )

    @property
    def operations(self) -> Dim:
        columns: int = self.matrix["columns"]
        return 2 * self.left.size * columns

    def rounds_like(self, other: "BlockProduct") -> bool:
        """Whether both read the same bytes, made of the same rows."""
        is_alike = all(self.matrix[size] == other.matrix[size] for size in ("block", "bits"))
        return self.in_integers and other.in_integers and is_alike and self.left == other.left

    def arguments(self, output: View, epilogue: Epilogue) -> dict[str, Any]:
        """The kernels' BlockMatMulArgs."""
        builder, (rows, depth) = self.builder, self.left.shape
        room: dict[str, Any]
        if self.in_integers:
            span = math.gcd(self.matrix["block"], _LONGEST_SPAN)
            size = (rows + _SPARE_ROWS) * ceil_divide(depth, span) * _SPAN_BYTES
            room = {"span": span, "quantized": builder.new((size,), np.dtype(np.uint8))}
        else:
            room = {"scratch": builder.scratch(_PIECE_DEPTH * builder.library.panel_width)}
        return {
            "matrix": self.matrix,
            "left": self.left,
            "output": output,
            "rows": rows,
            "depth": depth,
            "left_stride": self.left.strides[0],
            "epilogue": builder.epilogue(epilogue),
            **room,
        }
