"""Softmax and the norms, which work along dense rows."""

from collections.abc import Sequence

from epkit_api import Node, Value
from epkit_api.dims import Dim, exact_quotient, product
from epkit_api.ops.contrib import MICROSOFT
from epkit_api.ops.semantics.reduction_axes import softmax_axes
from epkit_api.toolkit.raising import DOMAIN
from epkit_api.toolkit.views import View
from epkit_cuda.lowering.builder import Builder
from epkit_cuda.lowering.chain import Apply, Chain
from epkit_cuda.lowering.copies import dense, reshaped
from epkit_cuda.lowering.grids import block_for_each
from epkit_cuda.lowering.registry import Decline, lowers
from epkit_cuda.lowering.source import instance

_NO_STATISTICS = "its norms do not give their statistics"


class _Rows:
    """A layout with the chosen axes innermost."""

    def __init__(self, builder: Builder, x: View, axes: Sequence[int]) -> None:
        outer = [axis for axis in builder.order(x) if axis not in axes]
        self.order = (*outer, *axes)
        self.count: Dim = product(x.shape[axis] for axis in outer)
        self.width: Dim = product(x.shape[axis] for axis in axes)
        self.grid = block_for_each(self.count, builder.facts.estimate(self.width))


@lowers("LogSoftmax", "Softmax")
def softmax(builder: Builder, node: Node) -> None:
    dtype, x = builder.float_type(node.output), builder.view(node.reads[0])
    rows = _Rows(builder, x, softmax_axes(node, x.rank))
    output = builder.new(x.shape, dtype, rows.order)
    x = dense(builder, x, rows.order)
    fields = {"input": x, "output": output, "rows": rows.count, "width": rows.width}
    function = instance("softmax", dtype, node.op_type == "LogSoftmax")
    builder.launch("rows", function, rows.grid, fields)
    builder.set(node.output, output)


def _normalize(
    builder: Builder,
    node: Node,
    x: View,
    axes: Sequence[int],
    *,
    centre: bool,
    skip: View | None = None,
    total: Value | None = None,
    **weights: Value | None,
) -> View:
    """`weights` are the shift, the scale and the bias. They must vary only along `axes`."""
    rows = _Rows(builder, x, axes)
    row = tuple(size if axis in axes else 1 for axis, size in enumerate(x.shape))
    given = {name: value for name, value in weights.items() if value is not None}
    weight_type = builder.float_type(*given.values()) if given else x.dtype
    output, summed = (builder.new(x.shape, x.dtype, rows.order) for _ in range(2))
    fields = {
        "input": dense(builder, x, rows.order),
        "skip": skip and dense(builder, skip.broadcast_to(x.shape), rows.order),
        **{name: dense(builder, builder.view(v).broadcast_to(row)) for name, v in given.items()},
        "sum": summed if total else None,
        "output": output,
        "rows": rows.count,
        "width": rows.width,
        "epsilon": float(node.attributes["epsilon"]),
    }
    builder.launch("rows", instance("normalize", x.dtype, weight_type, centre), rows.grid, fields)
    builder.set(total, summed)
    return output


@lowers("Normalize", domain=DOMAIN)
def raised_norm(builder: Builder, node: Node) -> None:
    x, axes, centre = (
        builder.view(node.reads[0]),
        node.attributes["axes"],
        node.attributes["centre"],
    )
    output = _normalize(
        builder, node, x, axes, centre=centre, scale=node.input(1), bias=node.input(2)
    )
    builder.set(node.output, output)


@lowers("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
def layer_norm(builder: Builder, node: Node) -> None:
    if node.writes != [node.outputs[0]]:
        raise Decline(_NO_STATISTICS)
    builder.float_type(node.reads[0], node.output)
    x, scale, bias = builder.view(node.reads[0]), node.input(1), node.input(2)
    axes = range(node.attributes["axis"] % x.rank, x.rank)
    if any(product(builder.shape(value)[: -len(axes)]) != 1 for value in node.reads[1:]):
        raise Decline("its norms scale all rows alike")
    centre = node.op_type == "LayerNormalization"
    builder.set(
        node.output, _normalize(builder, node, x, axes, centre=centre, scale=scale, bias=bias)
    )


@lowers("SkipLayerNormalization", "SkipSimplifiedLayerNormalization", domain=MICROSOFT)
def skip_layer_norm(builder: Builder, node: Node) -> None:
    if node.has_output(1) or node.has_output(2) or not node.has_output(0):
        raise Decline(_NO_STATISTICS)
    builder.float_type(*node.reads[:2], node.output)
    x, skip = (builder.view(value) for value in node.reads[:2])
    centre = node.op_type == "SkipLayerNormalization"
    output = _normalize(
        builder,
        node,
        x,
        [x.rank - 1],
        centre=centre,
        skip=skip,
        total=node.outputs[3] if node.has_output(3) else None,
        shift=node.input(4 if centre else 3),
        scale=node.input(2),
        bias=node.input(3) if centre else None,
    )
    builder.set(node.output, output)


@lowers("GroupNormalization", "InstanceNormalization")
def group_norm(builder: Builder, node: Node) -> None:
    dtype, x = builder.float_type(*node.reads), builder.view(node.reads[0])
    (batch, channels), groups = x.shape[:2], node.attributes.get("num_groups", x.shape[1])
    members = exact_quotient(channels, groups)
    if members is None or (node.op_type == "GroupNormalization" and node.version < 21):
        raise Decline("its group norm needs opset 21, and channels that are known to divide")
    grouped = reshaped(builder, x, (batch, groups, members * product(x.shape[2:])))
    plain = reshaped(builder, _normalize(builder, node, grouped, [2], centre=True), x.shape)
    by_channel = (channels, *[1] * (x.rank - 2))
    scale, bias = (reshaped(builder, builder.view(value), by_channel) for value in node.reads[1:])
    builder.set(
        node.output, Chain((node,), x.shape, Apply("op::affine", dtype, [plain, scale, bias]))
    )
