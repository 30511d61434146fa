"""Elementwise terms: floats as a short program, and int32 and int64 one function at a time."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from epkit_api.lowering import (
    BOOL,
    BYTES,
    FLOAT,
    HALF,
    INT32,
    INT64,
    Activation,
    Apply,
    Term,
    View,
    as_constant,
    dense,
    dtype_of,
    parts_of,
)
from epkit_api.toolkit.views import merged_axes
from epkit_cpu.lowering.primitives.functions import unary_of
from epkit_cpu.plan.encoding import encode_array

if TYPE_CHECKING:
    from epkit_cpu.lowering.emitter import CpuEmitter

INTEGERS = frozenset([INT32, INT64])
_EXACT_IN_FLOATS = frozenset([FLOAT, HALF, BOOL])
_READABLE = _EXACT_IN_FLOATS | INTEGERS | BYTES
_RANK, _INDEX_RANK, _INPUTS, _INSTRUCTIONS = 5, 4, 8, 16  # as in the kernels' headers

# The ends of the names of Opcodes, and of IndexOpcodes.
_COMMON = {
    **{name: name.upper() for name in "Add Div Equal Less Max Min Mul Sub Where".split()},
    "LessOrEqual": "LESS_OR_EQUAL",
}
_OPCODES = {**_COMMON, "And": "MUL", "NotEqual": "DIFFER", "Or": "MAX", "PRelu": "PRELU"}
_INDEX_OPCODES = {
    **_COMMON,
    **{name: name.upper() for name in "Abs Clip Neg Remainder".split()},
    "Cast": "COPY",
    "Mod": "MODULO",
}


class _Instruction(NamedTuple):
    function: str | Activation
    operands: Sequence[Term]


def computes(term: Apply) -> bool:
    given = set(map(dtype_of, term.operands))
    if _is_of_integers(term):
        if term.function in ("Div", "Mod", "Remainder") and not _is_positive(term.operands[1]):
            return False
        others = {BOOL, FLOAT} if term.function == "Cast" else {BOOL}
        return term.function in _INDEX_OPCODES and given | {term.dtype} <= INTEGERS | others
    if term.function == "Cast":
        return given <= _READABLE and term.dtype in _EXACT_IN_FLOATS
    if term.function == "Saturate":  # storing a code does that
        return given == {FLOAT} and term.dtype in BYTES
    return given <= _EXACT_IN_FLOATS and _instruction(term) is not None


def fits(term: Apply) -> bool:
    *inner, _ = applied = parts_of(term)[1]
    if inner and any(map(_is_of_integers, applied)):
        return False
    if any(part.dtype not in (FLOAT, BOOL) for part in inner):  # only storing it would round it
        return False
    if len(applied) <= 2:
        return True
    leaves, instructions = _program(applied)
    return len(leaves) <= _INPUTS and len(instructions) <= _INSTRUCTIONS


def emit(builder: CpuEmitter, term: Apply, output: View) -> None:
    if not _is_of_integers(term):
        return _chain(builder, term, output)
    views = [operand for operand in term.operands if isinstance(operand, View)]
    kind = builder.element_type(output.dtype)
    if views[0].dtype == FLOAT:
        x = dense(builder, views[0].broadcast_to(output.shape), output.dense_order())
        return builder.emit("truncate", input=x, output=output, type=kind, count=x.size)
    opcode = builder.library.constant(f"INDEX_{_INDEX_OPCODES[term.function]}")
    return builder.emit("index_map", **_walk(builder, views, output, _INDEX_RANK), opcode=opcode)


def _chain(builder: CpuEmitter, term: Apply, output: View) -> None:
    leaves, instructions = _program(parts_of(term)[1])
    registers = {key: index for index, key in enumerate([*leaves, *instructions])}
    encoded = [
        {
            "opcode": builder.library.constant(
                f"OP_{function if isinstance(function, str) else 'UNARY'}"
            ),
            "operands": [registers[_key(operand)] for operand in operands],
            "unary": None if isinstance(function, str) else builder.unary(function),
        }
        for function, operands in instructions.values()
    ]
    words = encoded and encode_array("Instruction", encoded).numbers
    views = [
        leaf if isinstance(leaf, View) else builder.constant(np.array(leaf, FLOAT))
        for leaf in leaves.values()
    ]
    builder.emit(
        "chain",
        **_walk(builder, views, output, _RANK),
        instructions=View.of(np.array(words, np.int64)) if words else None,
        instruction_count=len(encoded),
    )


def _walk(builder: CpuEmitter, views: Sequence[View], output: View, rank: int) -> dict[str, Any]:
    """The arguments that both kernels take to walk their inputs, in the output's order."""
    order, views = output.dense_order(), [view.broadcast_to(output.shape) for view in views]
    shape = output.transposed(order).shape
    axes = merged_axes(shape, [view.transposed(order).strides for view in views], rank)
    if len(axes) > rank:
        views = [dense(builder, view, order) for view in views]
        axes = merged_axes(shape, [view.transposed(order).strides for view in views], rank)
    return {
        "output": output,
        "output_type": builder.element_type(output.dtype),
        "shape": [axis.size for axis in axes],
        "input_count": len(views),
        "inputs": [
            {
                "data": view,
                "type": builder.element_type(view.dtype),
                "strides": [axis.strides[index] for axis in axes],
            }
            for index, view in enumerate(views)
        ],
    }


def _program(
    applied: Sequence[Apply],
) -> tuple[dict[Hashable, View | float], dict[Hashable, _Instruction]]:
    """What fills the registers, by their keys: the inputs, and then the instructions."""
    leaves: dict[Hashable, View | float] = {}
    instructions: dict[Hashable, _Instruction] = {}
    for part in applied:
        instruction = _instruction(part)
        for operand in (instruction or part).operands:
            if not isinstance(operand, Apply):
                leaves[_key(operand)] = operand
        if instruction:
            instructions[id(part)] = instruction
    return leaves, instructions


def _instruction(term: Apply) -> _Instruction | None:
    """None if there is none, as for the conversions that loading and storing make."""
    function, (first, *rest) = term.function, term.operands
    if function in _OPCODES:
        return _Instruction(_OPCODES[function], term.operands)
    if function == "Not":
        return _Instruction("SUB", (1.0, first))
    if function == "Cast" and term.dtype == BOOL:
        return _Instruction("DIFFER", (first, 0.0))
    activation = Activation(function, tuple(p for p in rest if isinstance(p, float)))
    is_unary = len(activation.parameters) == len(rest) and unary_of(activation)
    return _Instruction(activation, (first,)) if is_unary else None


def _key(term: Term) -> Hashable:
    if isinstance(term, Apply):
        return id(term) if _instruction(term) else _key(term.operands[0])
    return term if isinstance(term, View) else term.hex()


def _is_of_integers(term: Apply) -> bool:
    if term.function in ("Cast", "Saturate"):
        return term.function == "Cast" and term.dtype.kind in "iu"
    return dtype_of(term.operands[-1]).kind in "iu"


def _is_positive(term: Term) -> bool:
    constant = as_constant(term) if isinstance(term, View) else None
    return constant is not None and bool((constant.read() > 0).all())
