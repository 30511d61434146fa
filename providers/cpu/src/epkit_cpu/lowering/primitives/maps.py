"""Elementwise terms, each as one call of the chain kernel."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from epkit_api.lowering import Apply, View, dense
from epkit_api.toolkit.views import merged_axes
from epkit_cpu.lowering.primitives.instructions import Program
from epkit_cpu.plan.encoding import encode_array

if TYPE_CHECKING:
    from epkit_cpu.lowering.emitter import CpuEmitter

_RANK, _INPUTS, _INSTRUCTIONS = 5, 8, 20  # as in the kernel's header


def fits(term: Apply) -> bool:
    if not any(isinstance(operand, Apply) for operand in term.operands):
        return True
    program = Program(term)
    return len(program.inputs) <= _INPUTS and len(program.instructions) <= _INSTRUCTIONS


def emit(builder: CpuEmitter, term: Apply, output: View) -> None:
    program = Program(term)
    keys: list[Hashable] = [*program.inputs, *range(len(program.instructions))]
    encoded = [
        {
            "opcode": builder.library.constant(
                f"OP_{function if isinstance(function, str) else 'UNARY'}"
            ),
            "type": builder.element_type(dtype),
            "result_type": builder.element_type(result),
            "operands": list(map(keys.index, (operands * 3)[:3])),
            "unary": None if isinstance(function, str) else builder.unary(function),
        }
        for function, dtype, result, operands in program.instructions
    ]
    views = [x if isinstance(x, View) else builder.constant(x.array()) for x in program.inputs]
    builder.emit(
        "chain",
        **_walk(builder, views, output),
        instructions=View.of(np.array(encode_array("Instruction", encoded).numbers, np.int64)),
        instruction_count=len(encoded),
    )


def _walk(builder: CpuEmitter, views: Sequence[View], output: View) -> dict[str, Any]:
    """The arguments by which the kernel walks its inputs, in the output's order."""
    order, views = output.dense_order(), [view.broadcast_to(output.shape) for view in views]
    shape = output.transposed(order).shape
    axes = merged_axes(shape, [view.transposed(order).strides for view in views], _RANK)
    if len(axes) > _RANK:
        views = [dense(builder, view, order) for view in views]
        axes = merged_axes(shape, [view.transposed(order).strides for view in views], _RANK)
    return {
        "output": output,
        "shape": [axis.size for axis in axes],
        "input_count": len(views),
        "inputs": [
            {
                "data": view,
                "element_size": view.dtype.itemsize,
                "strides": [axis.strides[index] for axis in axes],
            }
            for index, view in enumerate(views)
        ],
    }
