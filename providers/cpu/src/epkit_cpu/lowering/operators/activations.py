"""Activations that have no function of their own in the kernels, but are a short chain."""

from collections.abc import Callable, Mapping
from typing import Any

from epkit_api import Node
from epkit_cpu.lowering.builder import Builder
from epkit_cpu.lowering.chain import Operands, Term, apply
from epkit_cpu.lowering.epilogue import Unary
from epkit_cpu.lowering.registry import lowers

_FORMULAS: dict[str, Callable[[Term, Mapping[str, Any]], Term]] = {
    "Selu": lambda x, a: apply("MUL", apply(Unary("ELU", a["alpha"]), x), a["gamma"]),
    "Softsign": lambda x, a: apply("DIV", x, apply("ADD", apply(Unary("ABS"), x), 1.0)),
    "ThresholdedRelu": lambda x, a: apply("WHERE", apply("LESS", a["alpha"], x), x, 0.0),
}


@lowers(*_FORMULAS)
def activation(builder: Builder, node: Node) -> None:
    builder.require_floats(*node.reads)
    operands = Operands(builder, node, node.reads)
    operands.finish(_FORMULAS[node.op_type](operands.terms[0], node.attributes))
