"""Operators of one argument that have no function in the kernels, but are a short chain."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from epkit_api import Node
from epkit_cpu.lowering.builder import Builder
from epkit_cpu.lowering.chain import Operands, Term, apply
from epkit_cpu.lowering.epilogue import Unary
from epkit_cpu.lowering.registry import Decline, lowers

_FORMULAS: dict[str, Callable[[Term, Mapping[str, Any]], Term]] = {
    "Celu": lambda x, a: apply(
        "WHERE",
        apply("LESS", x, 0.0),
        apply(Unary("ELU", a["alpha"]), apply("DIV", x, a["alpha"])),
        x,
    ),
    "IsInf": lambda x, a: apply(
        "MAX",
        apply("EQUAL", x, math.inf if a["detect_positive"] else math.nan),
        apply("EQUAL", x, -math.inf if a["detect_negative"] else math.nan),
    ),
    "Selu": lambda x, a: apply("MUL", apply(Unary("ELU", a["alpha"]), x), a["gamma"]),
    "Softsign": lambda x, a: apply("DIV", x, apply("ADD", apply(Unary("ABS"), x), 1.0)),
    "ThresholdedRelu": lambda x, a: apply("WHERE", apply("LESS", a["alpha"], x), x, 0.0),
}


@lowers(*_FORMULAS)
def activation(builder: Builder, node: Node) -> None:
    builder.require_floats(*node.reads)
    if node.is_a("Celu") and not node.attributes["alpha"] > 0:
        raise Decline
    operands = Operands(builder, node, node.reads)
    operands.finish(_FORMULAS[node.op_type](operands.terms[0], node.attributes))
