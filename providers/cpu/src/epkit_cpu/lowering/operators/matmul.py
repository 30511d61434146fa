"""MatMul and Gemm."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from epkit_api import Node, Value
from epkit_api.dims import Shape, product
from epkit_api.toolkit.views import View, dense_strides, merged_axes
from epkit_cpu.lowering.builder import FLOAT, Builder
from epkit_cpu.lowering.copies import dense, reshaped, with_adjacent
from epkit_cpu.lowering.epilogue import Product
from epkit_cpu.lowering.packing import BATCH_RANK, Unpacked, batch_axes, packed, unpacked
from epkit_cpu.lowering.registry import Decline, lowers


def matrix_product(
    builder: Builder, node: Node, left: View, right: View | Unpacked, shape: Shape
) -> Product:
    """[..., rows, depth] times a packed [..., floats], giving `shape`: [..., rows, columns]."""
    left, full = with_adjacent(builder, left), shape
    depth, columns = left.shape[-1], shape[-1]
    panels = right.room if isinstance(right, Unpacked) else right
    if panels.rank == 1:  # one matrix for the whole batch, so all rows are alike
        full = (product(shape[:-1]), columns)
        left = reshaped(builder, left, (full[0], depth))
    *batch, rows, _ = full
    left = left.broadcast_to((*batch, *left.shape[-2:]))

    def axes_with(matrices: View, rank: int) -> list[dict[str, Any]]:
        own = matrices.broadcast_to((*batch, *matrices.shape[-rank:])).strides[:-rank]
        strides = [left.strides[:-2], own, dense_strides(full)[:-2]]
        return batch_axes(merged_axes(tuple(batch), strides, BATCH_RANK))

    def launch(output: View, epilogue: Mapping[str, Any]) -> None:
        arguments: dict[str, Any] = {
            "left": left,
            "packed": panels,
            "output": output,
            "rows": rows,
            "depth": depth,
            "columns": columns,
            "left_stride": left.strides[-2],
            "output_stride": columns if batch else output.strides[0],
            "batch": axes_with(panels, 1),
            "epilogue": epilogue,
        }
        operations = 2 * product(full) * depth
        if isinstance(right, Unpacked):
            builder.emit(
                "unpacked_matmul",
                operations,
                product=arguments,
                right=right.arguments(),
                batch=axes_with(right.source, 2),
            )
        else:
            builder.emit("matmul", operations, **arguments)

    return Product((node,), shape, tuple(range(len(shape))), launch, takes_rows=not batch)


@lowers("MatMul")
def matmul(builder: Builder, node: Node) -> None:
    a, b = node.reads
    builder.require_floats(a, b)
    left_rank, right_rank = len(builder.shape(a)), len(builder.shape(b))
    if right_rank > 2 and max(left_rank, right_rank) > BATCH_RANK + 2:
        raise Decline
    left, shape = builder.view(a), builder.shape(node.output)
    if right_rank == 1:
        shape = (*shape, 1)
    if left_rank == 1:
        left, shape = left.broadcast_to((1, *left.shape)), (*shape[:-1], 1, shape[-1])
    right = _right_side(builder, b, transposed=False)
    result = matrix_product(builder, node, left, right, shape)
    is_plain = min(left_rank, right_rank) > 1
    builder.set(
        node.output,
        result if is_plain else reshaped(builder, result.emit(builder), builder.shape(node.output)),
    )


@lowers("Gemm")
def gemm(builder: Builder, node: Node) -> None:
    a, b, c = node.reads[0], node.reads[1], node.input(2)
    alpha, beta = node.attributes["alpha"], node.attributes["beta"]
    builder.require_floats(a, b, c)
    shape = builder.shape(node.output)
    columns = shape[-1]
    is_bias = c is not None and c.constant is not None and product(builder.shape(c)[:-1]) == 1
    if (
        len(shape) != 2
        or not isinstance(columns, int)
        or (c is not None and not is_bias and beta != 1)
    ):
        raise Decline
    left = builder.view(a).transposed((1, 0) if node.attributes["transA"] else (0, 1))
    right = _right_side(builder, b, transposed=bool(node.attributes["transB"]))
    result = matrix_product(builder, node, left, right, shape)
    if alpha != 1:
        result = replace(result, scale=np.full(columns, alpha, FLOAT))
    if c is not None and c.constant is not None and is_bias:
        bias = np.broadcast_to(c.constant.read().ravel(), columns)
        result = replace(result, bias=bias * FLOAT.type(beta) if beta else None)
    elif c is not None:
        result = replace(result, residual=dense(builder, builder.view(c).broadcast_to(shape)))
    builder.set(node.output, result)


def _right_side(builder: Builder, value: Value, *, transposed: bool) -> View | Unpacked:
    def arrange(view: View) -> View:
        if view.rank == 1:
            return replace(view, shape=(*view.shape, 1), strides=(*view.strides, 1))
        return view.transposed((1, 0)) if transposed else view

    if value.constant is None:
        return unpacked(builder, arrange(builder.view(value)))
    return packed(builder, value, arrange, ("matrix", transposed))
