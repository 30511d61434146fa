"""Whether a graph treats the items of its batch apart, so that it may take a few at a time.

Every tensor must have the batch as the outermost factor of one axis, or not at all. That rules out
most mixing, since a sum over the batch loses it; `_keeps_apart` rules out the rest.
"""

from collections.abc import Mapping

from epkit_api import Graph, Node, Value
from epkit_api.dims import Dim, Expr, Shape, Symbol, as_symbol, exact_quotient, product, symbols_of
from epkit_api.ops import Trait, definition_of, has_trait

# In the following, only the first input may have the batch.
_ON_ANY_AXIS = frozenset("ArgMax ArgMin DequantizeLinear QuantizeLinear Transpose".split())
_ON_FIRST_AXIS = frozenset(
    "AveragePool BatchNormalization Conv ConvTranspose DepthToSpace Gemm GlobalAveragePool "
    "GlobalMaxPool GroupNormalization InstanceNormalization MaxPool QLinearConv "
    "SpaceToDepth".split()
)
_FROM_AN_AXIS_ON = frozenset("LayerNormalization LogSoftmax RMSNormalization Softmax".split())
_TAKING_SHAPES = ("Expand", "Reshape", "Resize")


class _Mixed(Exception):
    """A shape has the batch in some other way."""


def separate_batch(graph: Graph) -> Symbol | None:
    """The size of the first input's first axis, if no item along it affects another."""
    size = next((value.shape[0] for value in graph.inputs if value.shape), 0)
    symbol = as_symbol(size)
    if symbol is None:
        return None
    batch = _Batch(size, symbol)
    try:
        is_separate = (
            all(batch.axis_in(value) == 0 for value in graph.outputs)
            and all(batch.axis_in(value) in (0, None) for value in graph.inputs)
            and all(map(batch.passes_through, graph.nodes))
        )
    except _Mixed:
        return None
    return symbol if is_separate else None


class _Batch:
    def __init__(self, size: Dim, symbol: Symbol) -> None:
        self._size, self._symbol = size, symbol
        self._axes: dict[Shape, int | None] = {}

    def axis_in(self, value: Value) -> int | None:
        shape = value.shape
        if shape is None:
            raise _Mixed
        if shape not in self._axes:
            self._axes[shape] = self._find(shape)
        return self._axes[shape]

    def passes_through(self, node: Node) -> bool:
        data = node.reads[:1] if node.is_a(*_TAKING_SHAPES) else node.reads
        if any(self._symbol in symbols_of(value.contents or ()) for value in data):
            return False  # it computes with the number of items
        values = node.reads + node.writes
        axes = {value: axis for value in values if (axis := self.axis_in(value)) is not None}
        if not axes:
            return _is_repeatable(node)
        is_kept = all(value in axes for value in node.writes)
        return is_kept and not node.domain and _keeps_apart(node, axes)

    def _find(self, shape: Shape) -> int | None:
        axes = [i for i, d in enumerate(shape) if isinstance(d, Expr) and self._symbol in d.symbols]
        if not axes:
            return None
        factor = exact_quotient(shape[axes[0]], self._size)
        if len(axes) > 1 or factor is None or self._symbol in symbols_of([factor]):
            raise _Mixed
        return axes[0]


def _is_repeatable(node: Node) -> bool:
    definition = definition_of(node.domain, node.op_type)
    return bool(definition and definition.foldable and not definition.random and not node.bodies)


def _keeps_apart(node: Node, axes: Mapping[Value, int]) -> bool:
    """`axes` has the batch's axis in each output, and in those inputs that have one."""
    carriers = [value for value in node.reads if value in axes]
    rank, axis = len(_shape(node.output)), axes[node.output]
    only_first = carriers == node.reads[:1]
    if node.op_type == "MatMul" and axis >= rank - 2:
        return only_first and axis == axes[node.reads[0]] == len(_shape(node.reads[0])) - 2
    if has_trait(node, Trait.ELEMENTWISE) or node.is_a("Expand", "MatMul"):
        operands = node.reads[:1] if node.op_type == "Expand" else node.reads
        return all(_lines_up(value, node.output, axes) for value in operands)
    if node.op_type == "Concat":
        is_aligned = all(axes.get(value) == axis for value in node.reads)
        return is_aligned and node.attributes["axis"] % rank != axis
    if node.op_type == "Gather":
        return len(carriers) == 1
    return only_first and _leaves_axis(node, axes[node.reads[0]], axis)


def _lines_up(operand: Value, result: Value, axes: Mapping[Value, int]) -> bool:
    shape, wanted = _shape(operand), _shape(result)
    axis = axes[result] - (len(wanted) - len(shape))
    if operand in axes:
        return axes[operand] == axis and shape[axis] == wanted[axes[result]]
    return axis < 0 or shape[axis] == 1


def _leaves_axis(node: Node, axis: int, result_axis: int) -> bool:
    shape, result, get = _shape(node.reads[0]), _shape(node.output), node.attributes.get
    if has_trait(node, Trait.RESHAPING):
        return product(shape[:axis]) == product(result[:result_axis])
    if node.op_type in _FROM_AN_AXIS_ON:
        return bool(get("axis", 0) % len(shape) > axis)
    if node.op_type in _ON_FIRST_AXIS:  # a pool's indices and training's statistics span the batch
        is_plain = len(node.writes) == 1 and not get("training_mode")
        return is_plain and axis == result_axis == 0
    match node.op_type:
        case "Pad":
            pads = _numbers(node.input(1))
            return bool(pads) and not node.input(3) and pads[axis] == pads[len(shape) + axis] == 0
        case "Resize":
            is_cropped = get("coordinate_transformation_mode") == "tf_crop_and_resize"
            return not is_cropped and result[axis] == shape[axis]
        case "Slice":
            cut = _numbers(node.input(3))
            return bool(cut) and all(isinstance(a, int) and a % len(shape) != axis for a in cut)
        case "Split":
            return bool(get("axis", 0) % len(shape) != axis)
    return node.op_type in _ON_ANY_AXIS or has_trait(node, Trait.REDUCING)


def _shape(value: Value) -> Shape:
    return value.shape or ()


def _numbers(value: Value | None) -> tuple[Dim, ...]:
    return (value and value.contents) or ()
