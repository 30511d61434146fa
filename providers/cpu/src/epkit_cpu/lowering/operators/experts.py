"""MoE and QMoE. The tokens are sorted by expert, so that each expert has one product."""

import math
from typing import Any, NamedTuple

from epkit_api import Node, Value
from epkit_api.dims import product
from epkit_api.lowering import (
    INT64,
    Decline,
    Epilogue,
    Lookup,
    Term,
    View,
    computed,
    dense,
    reshaped,
    turned,
)
from epkit_api.ops import MICROSOFT
from epkit_api.ops.semantics.experts import (
    GIVEN_SHARES,
    Gating,
    Projection,
    gating_of,
    projections_of,
)
from epkit_cpu.lowering.block_matrix import BlockMatrix, zeros_of
from epkit_cpu.lowering.block_product import BlockProduct, allows_integers
from epkit_cpu.lowering.emitter import CpuEmitter
from epkit_cpu.lowering.operators import lowers
from epkit_cpu.lowering.primitives.packing import BATCH_RANK, narrowest_panels


class _Routes(NamedTuple):
    """As the kernels' RouteArgs describe them."""

    shares: View
    slots: View
    owners: View
    starts: View


@lowers("MoE", "QMoE", domain=MICROSOFT)
def mixture_of_experts(builder: CpuEmitter, node: Node) -> None:
    builder.float_type(*node.reads[:2], node.input(GIVEN_SHARES))
    x = builder.view(node.reads[0])
    tokens, width = product(x.shape[:-1]), x.shape[-1]
    routes = _routed(builder, node)
    rows = _by_slot(
        builder, reshaped(builder, dense(builder, x), (1, tokens, width)), routes.owners
    )
    first, second, *third = projections_of(node, node.inputs)
    gate, *linear = (_projected(builder, node, rows, one, routes) for one in (first, *third))
    hidden = _activated(builder, gating_of(node), gate, linear[0] if linear else None)
    output = builder.new(builder.shape(node.output))
    builder.emit(
        "mix",
        rows=_projected(builder, node, hidden, second, routes),
        shares=routes.shares,
        slots=routes.slots,
        output=output,
        tokens=tokens,
        choices=node.attributes["k"],
        width=width,
    )
    builder.set(node.output, output)


def _routed(builder: CpuEmitter, node: Node) -> _Routes:
    logits, given = builder.view(node.reads[1]), builder.optional_view(node.input(GIVEN_SHARES))
    (tokens, experts), choices = logits.shape, node.attributes["k"]
    slots, owners = (builder.new((tokens * choices,), INT64) for _ in range(2))
    routes = _Routes(builder.new(slots.shape), slots, owners, builder.new((experts + 1,), INT64))
    builder.emit(
        "route",
        **routes._asdict(),
        logits=dense(builder, logits),
        given=given and dense(builder, given),
        tokens=tokens,
        experts=experts,
        choices=choices,
        normalizes=int(bool(node.attributes["normalize_routing_weights"])),
    )
    return routes


def _by_slot(builder: CpuEmitter, table: View, owners: View) -> View:
    rows = builder.new((1, owners.size, table.shape[2]))
    indices = reshaped(builder, owners, (owners.size, 1, 1)).broadcast_to((*rows.shape, 1))
    builder.gather(Lookup(table, indices, rows, "rows"))
    return reshaped(builder, rows, rows.shape[1:])


def _projected(
    builder: CpuEmitter, node: Node, rows: View, layer: Projection[Value], routes: _Routes
) -> View:
    weights, depth = layer.weights.constant, rows.shape[1]
    if weights is None or not weights.size or not isinstance(depth, int):
        raise Decline("its experts' weights must be constant, and not empty")
    builder.float_type(node.output, layer.bias)
    count, columns, _ = weights.shape
    output = builder.new((rows.shape[0], columns))
    bias = dense(builder, builder.view(layer.bias)) if layer.bias else None
    epilogue = Epilogue(None, bias, None, 0, None, None, None, None, 0)
    experts: dict[str, Any] = {"starts": routes.starts, "count": count}
    if layer.scales is None:
        panels, widening = narrowest_panels(builder, turned(builder.view(layer.weights)))
        arguments = {
            "left": rows,
            "packed": panels,
            "widening": widening,
            "output": output,
            "depth": depth,
            "columns": columns,
            "left_stride": depth,
            "output_stride": columns,
            "batch": [{"count": 1}] * BATCH_RANK,
            "epilogue": builder.epilogue(epilogue),
        }
        experts["matrix_step"] = panels.strides[0]
        builder.emit("routed_matmul", 2 * output.size * depth, experts=experts, product=arguments)
        return output
    matrix = {**_stacked(builder, layer, depth).packed(builder), "columns": columns}
    launch = BlockProduct(builder, rows, matrix, allows_integers(node, layer.bits))
    builder.emit(
        "routed_block_matmul",
        launch.operations,
        experts={**experts, "matrix_step": matrix["packed"].size // count},
        rounds_rows=int(launch.in_integers),
        product=launch.arguments(output, epilogue),
        in_integers=launch.in_integers,
    )
    return output


def _stacked(builder: CpuEmitter, layer: Projection[Value], depth: int) -> BlockMatrix:
    """The columns of all the experts, one after another."""
    given = layer.weights, layer.scales, layer.zero_points
    levels, scales, zeros = (value.constant if value else None for value in given)
    if not levels or not scales or (layer.zero_points and not zeros):
        raise Decline("its experts' scales and zero points must be constant")
    count, columns, _ = levels.shape
    blocks = scales.size // (count * columns)
    if columns % (2 * builder.library.lanes) or depth // blocks * layer.bits % 32:
        raise Decline("its experts must fill whole vectors, and their blocks whole 32-bit words")
    by_row = math.prod(scales.shape[:-1]), scales.shape[-1]
    numbers = zeros and zeros_of(zeros, by_row, layer.bits)
    return BlockMatrix(
        count * columns, blocks, depth // blocks, layer.bits, levels, scales, numbers
    )


def _activated(builder: CpuEmitter, gating: Gating, gate: View, linear: View | None) -> View:
    f, (function, fusion, alpha, beta, limit) = builder.apply, gating
    if fusion:
        half = gate.shape[1] // 2
        starts, step = ((0, 1), 2) if fusion == 1 else ((0, half), 1)
        gate, linear = (gate.sliced(1, start, half, step) for start in starts)
    term: Term = gate if limit == math.inf else f("Min", gate, float(limit))
    if function == "swish":
        term = f("Swish", term, float(alpha))
    elif function != "identity":
        term = f("Relu" if function == "relu" else "GeluTanh", term)
    if linear:
        held = linear if limit == math.inf else f("Clip", linear, -float(limit), float(limit))
        term = f("Mul", term, f("Add", held, float(beta)) if beta else held)
    return computed(builder, gate.shape, term)
