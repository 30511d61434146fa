"""The most that a model may ask of the loader. The limit on rank is `epkit_api.graph.MAX_RANK`."""

from epkit_api.errors import InvalidModel

MAX_NESTING = 30
"""Graphs within graphs. protobuf itself stops at about 32, and real models use up to 5."""

MAX_BODIES = 64
"""The graphs of one node. ONNX's own operators have at most two."""

MAX_CALL_DEPTH = 64
"""Functions that call functions."""

MAX_INLINED_NODES = 500_000
"""The nodes that inlining may add. A node with long lists in it counts as several."""

MAX_STRUCTURE_BYTES = 2**31 - 1
"""A model without its large tensors. This is protobuf's limit for one message."""

MAX_DENSIFIED_BYTES = 2**34
"""A sparse tensor, once its zeros are written out."""


def check_depth(nesting: int, calls: int = 0) -> None:
    if nesting > MAX_NESTING:
        raise InvalidModel(f"the model's graphs are nested deeper than the limit of {MAX_NESTING}")
    if calls > MAX_CALL_DEPTH:
        raise InvalidModel(
            f"the model's function calls are nested deeper than the limit of {MAX_CALL_DEPTH}"
        )
