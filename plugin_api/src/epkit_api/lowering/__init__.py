"""ONNX operators as a dozen primitives, with fusion, layout and memory planning.

A provider subclasses `Emitter` to turn the primitives into its own steps. One that runs them on a
device usually starts from `epkit_api.lowering.provider`, which also claims, stores and binds.
"""

from typing import TYPE_CHECKING

from epkit_api.graph import DType, ElementType, dtype_from_onnx
from epkit_api.lowering.builder import SIZED_BY_DATA, Decline, Operand, Pending
from epkit_api.lowering.chains import Chain, Operands, chained, computed, is_taken_by_norm, order_of
from epkit_api.lowering.concatenation import placed
from epkit_api.lowering.copies import (
    as_constant,
    copied,
    dense,
    padded,
    reshaped,
    scalar,
    with_adjacent,
)
from epkit_api.lowering.elements import (
    BOOL,
    BYTES,
    DOUBLE,
    FLOAT,
    FLOATS,
    HALF,
    INT16,
    INT32,
    INT64,
    UINT8,
)
from epkit_api.lowering.emitter import Emitter, Lowering, lowerings_of
from epkit_api.lowering.finishing import activated, in_shape, plus
from epkit_api.lowering.in_place import possible_updates
from epkit_api.lowering.integers import counted, integer
from epkit_api.lowering.lines import lines_along, normalized
from epkit_api.lowering.matrices import multiplied, turned
from epkit_api.lowering.partitions.assumptions import declared_inputs
from epkit_api.lowering.primitives import (
    NO_AXIS,
    UNLIMITED,
    Attention,
    CacheStep,
    Convolution,
    Filter,
    Lines,
    Lookup,
    Norm,
    Pooling,
    Positions,
    Reduction,
    Resizing,
    Rotary,
    Rotation,
    Rows,
    Scoring,
)
from epkit_api.lowering.products import Epilogue, Launch, Product
from epkit_api.lowering.terms import Activation, Apply, Term, activation_of, dtype_of, parts_of
from epkit_api.operator_table import OperatorTable
from epkit_api.toolkit.views import View

if TYPE_CHECKING:
    BFLOAT: DType
else:

    def __getattr__(name: str) -> DType:
        """Most models need none of ml_dtypes, which is slow to import."""
        if name != "BFLOAT":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return dtype_from_onnx(ElementType.BFLOAT16)


__all__ = [
    "BFLOAT",
    "BOOL",
    "BYTES",
    "DOUBLE",
    "FLOAT",
    "FLOATS",
    "HALF",
    "INT16",
    "INT32",
    "INT64",
    "NO_AXIS",
    "SIZED_BY_DATA",
    "UINT8",
    "UNLIMITED",
    "Activation",
    "Apply",
    "Attention",
    "CacheStep",
    "Chain",
    "Convolution",
    "Decline",
    "Emitter",
    "Epilogue",
    "Filter",
    "Launch",
    "Lines",
    "Lookup",
    "Lowering",
    "Norm",
    "Operand",
    "Operands",
    "OperatorTable",
    "Pending",
    "Pooling",
    "Positions",
    "Product",
    "Reduction",
    "Resizing",
    "Rotary",
    "Rotation",
    "Rows",
    "Scoring",
    "Term",
    "View",
    "activated",
    "activation_of",
    "as_constant",
    "chained",
    "computed",
    "copied",
    "counted",
    "declared_inputs",
    "dense",
    "dtype_of",
    "in_shape",
    "integer",
    "is_taken_by_norm",
    "lines_along",
    "lowerings_of",
    "multiplied",
    "normalized",
    "order_of",
    "padded",
    "parts_of",
    "placed",
    "plus",
    "possible_updates",
    "reshaped",
    "scalar",
    "turned",
    "with_adjacent",
]
