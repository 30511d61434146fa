"""Arithmetic on int32 and int64, with which models make their positions and masks.

It is seldom heavy. But a step in Python would cut the run in two, and cost more than a small layer.
"""

import numpy as np

from epkit_api import Node, Value
from epkit_api.dims import product
from epkit_api.graph import DType
from epkit_api.toolkit.views import merged_axes
from epkit_cpu.lowering.builder import Builder
from epkit_cpu.lowering.chain import BOOL, element_type
from epkit_cpu.lowering.copies import dense, reshaped
from epkit_cpu.lowering.registry import Decline, lowers

_INTEGERS: frozenset[DType] = frozenset(map(np.dtype, ("int32", "int64")))
_RANK = 4  # as in the kernel's header

# The end of an IndexOpcode's name, and which inputs it takes, in order.
_MAPS = {
    "Abs": ("ABS", [0]),
    "Add": ("ADD", [0, 1]),
    "Cast": ("COPY", [0]),
    "Clip": ("CLIP", [0, 1, 2]),
    "Div": ("DIV", [0, 1]),
    "Equal": ("EQUAL", [0, 1]),
    "Greater": ("LESS", [1, 0]),
    "GreaterOrEqual": ("LESS_OR_EQUAL", [1, 0]),
    "Less": ("LESS", [0, 1]),
    "LessOrEqual": ("LESS_OR_EQUAL", [0, 1]),
    "Max": ("MAX", [0, 1]),
    "Min": ("MIN", [0, 1]),
    "Mod": ("MODULO", [0, 1]),
    "Mul": ("MUL", [0, 1]),
    "Neg": ("NEG", [0]),
    "Sub": ("SUB", [0, 1]),
    "Where": ("WHERE", [0, 1, 2]),
}


@lowers(*_MAPS)
def index_map(builder: Builder, node: Node) -> None:
    (opcode, picks), shape = _operation(node), builder.shape(node.output)
    dtypes = {builder.dtype(value) for value in (*node.reads, node.output)} - {BOOL}
    is_for_a_chain = node.is_a("Cast") and node.output.dtype == BOOL
    if not dtypes or not dtypes <= _INTEGERS or len(node.reads) != len(picks) or is_for_a_chain:
        raise Decline
    if node.is_a("Div", "Mod") and not _is_positive(node.reads[1]):
        raise Decline
    views = [builder.view(node.reads[index]) for index in picks]
    if node.is_a("Clip"):
        views[1:] = [reshaped(builder, bound, ()) for bound in views[1:]]
    views = [view.broadcast_to(shape) for view in views]
    if len(merged_axes(shape, [view.strides for view in views])) > _RANK:
        views = [dense(builder, view) for view in views]
    axes = merged_axes(shape, [view.strides for view in views], _RANK)
    output = builder.new(shape, builder.dtype(node.output))
    builder.emit(
        "index_map",
        output=output,
        output_type=element_type(builder, output.dtype),
        opcode=builder.library.constant(f"INDEX_{opcode}"),
        shape=[axis.size for axis in axes],
        input_count=len(views),
        inputs=[
            {
                "data": view,
                "type": element_type(builder, view.dtype),
                "strides": [axis.strides[index] for axis in axes],
            }
            for index, view in enumerate(views)
        ],
    )
    builder.set(node.output, output)


@lowers("Cast")
def truncate(builder: Builder, node: Node) -> None:
    kind = _integer_type(builder, node.output)
    builder.require_floats(*node.reads)
    x = dense(builder, builder.view(node.reads[0]))
    output = builder.new(x.shape, builder.dtype(node.output))
    builder.emit("truncate", input=x, output=output, type=kind, count=x.size)
    builder.set(node.output, output)


@lowers("Range")
def range_(builder: Builder, node: Node) -> None:
    kind, site = _integer_type(builder, node.output), builder.site(node)
    (start,), (step,) = site.dims(0), site.dims(2)
    if not builder.facts.knows([start, step]):
        raise Decline
    output = builder.new(builder.shape(node.output), builder.dtype(node.output))
    builder.emit("index_range", output=output, type=kind, count=output.size, start=start, step=step)
    builder.set(node.output, output)


@lowers("CumSum", "ReduceSum")
def index_sum(builder: Builder, node: Node) -> None:
    """Only along the last axis."""
    kind, is_running = _integer_type(builder, node.output), node.is_a("CumSum")
    shape, axes = builder.shape(node.reads[0]), builder.site(node).ints(1) if node.input(1) else ()
    is_plain = not node.attributes.get("exclusive") and not node.attributes.get("reverse")
    if not shape or axes not in ((-1,), (len(shape) - 1,)) or not is_plain:
        raise Decline
    x = dense(builder, builder.view(node.reads[0]))
    output = builder.new(builder.shape(node.output), x.dtype)
    builder.emit(
        "index_sum",
        input=x,
        output=output,
        type=kind,
        rows=product(shape[:-1]),
        width=shape[-1],
        is_running=int(is_running),
    )
    builder.set(node.output, output)


def _operation(node: Node) -> tuple[str, list[int]]:
    if node.is_a("Clip") and len(node.reads) == 2:
        return _MAPS["Max" if node.input(1) else "Min"]
    return ("REMAINDER", [0, 1]) if node.attributes.get("fmod") else _MAPS[node.op_type]


def _is_positive(value: Value) -> bool:
    return value.constant is not None and bool((value.constant.read() > 0).all())


def _integer_type(builder: Builder, value: Value) -> int:
    if builder.dtype(value) not in _INTEGERS:
        raise Decline
    return element_type(builder, builder.dtype(value))
