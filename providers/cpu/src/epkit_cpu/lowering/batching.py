"""Whether a graph treats the items of its batch apart, so that it may take a few at a time.

Every tensor must have the batch as the outermost factor of its first axis, or not at all. That
rules out most mixing, since a sum over the batch loses it; `_keeps_apart` rules out the rest.
"""

from epkit_api import Graph, Node, Value
from epkit_api.dims import Dim, Symbol, as_symbol, exact_quotient, symbols_of
from epkit_api.ops import definition_of

_BROADCASTING = frozenset(
    "Add And Div Equal Greater GreaterOrEqual Less LessOrEqual MatMul Max Min Mul Or Pow PRelu Sub "
    "Sum Where Xor".split()
)
# Only their first input may have the batch.
_OF_FIRST_INPUT = frozenset(
    "Abs ArgMax ArgMin AveragePool Cast Ceil Clip Conv ConvTranspose Cos DepthToSpace "
    "DequantizeLinear Elu Erf Exp Flatten Floor Gelu Gemm GlobalAveragePool GlobalMaxPool "
    "GroupNormalization HardSigmoid HardSwish Identity InstanceNormalization IsNaN LeakyRelu Log "
    "Mish Neg Not QLinearConv QuantizeLinear Reciprocal ReduceL2 ReduceMax ReduceMean ReduceMin "
    "ReduceSum Relu Reshape Round Selu Sigmoid Sin Softplus SpaceToDepth Sqrt Squeeze Tanh "
    "Transpose Unsqueeze".split()
)
_ALONG_AN_AXIS = frozenset("LayerNormalization LogSoftmax RMSNormalization Softmax".split())
_TAKING_SHAPES = ("Expand", "Reshape", "Resize")


def separate_batch(graph: Graph) -> Symbol | None:
    """The size of the first input's first axis, if no item along it affects another."""
    size = next((value.shape[0] for value in graph.inputs if value.shape), 0)
    symbol = as_symbol(size)
    if symbol is None:
        return None
    batch = _Batch(size, symbol)
    is_separate = (
        all(batch.leads(value) for value in graph.outputs)
        and all(batch.leads(value) or batch.is_not_in(value) for value in graph.inputs)
        and all(map(batch.passes_through, graph.nodes))
    )
    return symbol if is_separate else None


class _Batch:
    def __init__(self, size: Dim, symbol: Symbol) -> None:
        self._size, self._symbol = size, symbol

    def leads(self, value: Value) -> bool:
        if not value.shape:
            return False
        first, *others = value.shape
        factor = 1 if first == self._size else exact_quotient(first, self._size)
        return factor is not None and self._symbol not in symbols_of([factor, *others])

    def is_not_in(self, value: Value) -> bool:
        return value.shape is not None and self._symbol not in symbols_of(value.shape)

    def passes_through(self, node: Node) -> bool:
        data = node.reads[:1] if node.is_a(*_TAKING_SHAPES) else node.reads
        if any(value.contents and self._symbol in value.symbols for value in data):
            return False  # it computes with the number of items
        carriers = [value for value in node.reads if not self.is_not_in(value)]
        if not carriers and all(map(self.is_not_in, node.writes)):
            return _is_repeatable(node)
        is_led = all(map(self.leads, carriers + node.writes))
        return is_led and not node.domain and _keeps_apart(node, carriers)


def _is_repeatable(node: Node) -> bool:
    definition = definition_of(node.domain, node.op_type)
    return bool(definition and definition.foldable and not definition.random and not node.bodies)


def _keeps_apart(node: Node, carriers: list[Value]) -> bool:
    """Given that the batch leads the outputs, and the `carriers` among the inputs."""
    shape, only_first = node.output.shape or (), carriers == node.reads[:1]
    if node.op_type == "MatMul" and len(shape) <= 2:
        return only_first
    if node.op_type in _BROADCASTING or node.op_type == "Expand":
        operands = node.reads[:1] if node.op_type == "Expand" else node.reads
        return all(_lines_up(value, node.output, value in carriers) for value in operands)
    if node.op_type == "Concat":
        return len(carriers) == len(node.reads) and node.attributes["axis"] % len(shape) != 0
    if node.op_type == "Gather":
        return len(carriers) == 1
    return only_first and _leaves_first_axis(node)


def _lines_up(operand: Value, result: Value, has_batch: bool) -> bool:
    shape, wanted = operand.shape or (), result.shape or ()
    if len(shape) < len(wanted):
        return not has_batch
    return shape[0] == (wanted[0] if has_batch else 1)


def _leaves_first_axis(node: Node) -> bool:
    shape, get = node.reads[0].shape or (), node.attributes.get
    if node.op_type in _ALONG_AN_AXIS or node.op_type == "Split":
        return bool(get("axis", 0) % len(shape))
    match node.op_type:
        case "BatchNormalization" | "MaxPool":  # indices and statistics span the batch
            return len(node.writes) == 1 and not get("training_mode")
        case "Pad":
            pads = _numbers(node.input(1))
            return bool(pads) and not node.input(3) and pads[0] == pads[len(shape)] == 0
        case "Resize":
            is_cropped = get("coordinate_transformation_mode") == "tf_crop_and_resize"
            return not is_cropped and (node.output.shape or ())[0] == shape[0]
        case "Slice":
            axes = _numbers(node.input(3))
            return bool(axes) and all(isinstance(a, int) and a % len(shape) for a in axes)
    return node.op_type in _OF_FIRST_INPUT


def _numbers(value: Value | None) -> tuple[Dim, ...]:
    return (value and value.contents) or ()
