"""Inputs that say how large a result is. Each run reads them, as it reads the inputs' shapes."""

from dataclasses import replace

from epkit_api import Graph, Value
from epkit_api.dims import element_symbol
from epkit_api.lowering import declared_inputs

# The operators whose kernels are worth binding again for a new size, and the operand that gives it.
_SIZE_OPERANDS = {"AffineGrid": 1, "Col2Im": 1, "Resize": 3, "TopK": 1}
_LONGEST = 8


def with_fed_sizes(graph: Graph) -> list[Value]:
    """The graph's inputs, with a symbol for each element of those that give sizes."""
    wanted: set[Value | None] = set()
    for node in reversed(graph.nodes):
        if not node.domain and node.op_type in _SIZE_OPERANDS:
            wanted.add(node.input(_SIZE_OPERANDS[node.op_type]))
        elif wanted and node.is_a("Cast", "Concat", "Unsqueeze") and node.output in wanted:
            wanted.update(node.reads)
    return [_read(value) if value in wanted else value for value in declared_inputs(graph)]


def _read(value: Value) -> Value:
    shape, is_integer = value.static_shape, value.dtype is not None and value.dtype.kind == "i"
    if value.contents or not is_integer or shape is None or len(shape) > 1 or sum(shape) > _LONGEST:
        return value
    count = shape[0] if shape else 1
    return replace(value, contents=tuple(element_symbol() for _ in range(count)))
