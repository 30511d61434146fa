"""What the plans of a partition take for granted.

A saved program cannot be planned again. So beside the plan for the likely case it holds one that
assumes nothing but limits, such as that a length fits in 32 bits, and in which no two sizes of the
inputs need be related: an exporter's names for them are only hints.
"""

from collections.abc import Sequence
from dataclasses import replace

from epkit_api import Graph, TensorType, Value
from epkit_api.dims import (
    Condition,
    Dim,
    Expr,
    Facts,
    Shape,
    as_symbol,
    evaluate,
    symbol,
    symbols_of,
)
from epkit_api.toolkit.signature import Signature
from epkit_cuda.lowering.operators.group_query import total_length_of

_HUGE = 2**24


def is_limit(condition: Condition) -> bool:
    """Whether only a huge size could break it."""
    zeros = dict.fromkeys(symbols_of([condition.dim]), 0)
    return condition.relation == ">=" and evaluate(condition.dim, zeros) >= _HUGE


def assumes_only_limits(facts: Facts) -> bool:
    return all(complaint or is_limit(condition) for condition, complaint in facts.checks.items())


class Cautious(Facts):
    def assume(self, condition: Condition) -> bool:
        return (is_limit(condition) or bool(condition.proved())) and super().assume(condition)


def signature_of(graph: Graph) -> Signature:
    """An input that sizes an attention's cache is read on the host, and binds a symbol."""
    lengths = set(map(total_length_of, graph.nodes))

    def declared(value: Value) -> Value:
        is_length = value in lengths and value.static_shape in ((), (1,))
        return (
            replace(value, contents=value.contents or (symbol(signed=True),))
            if is_length
            else value
        )

    return Signature([declared(value) for value in graph.inputs])


def are_unrelated(inputs: Sequence[Value]) -> bool:
    dims = [dim for value in inputs for dim in (*(value.shape or ()), *(value.contents or ()))]
    free = [as_symbol(dim) for dim in dims if isinstance(dim, Expr)]
    return None not in free and len(set(free)) == len(free)


def unrelated(inputs: Sequence[Value]) -> Signature:
    """With a symbol of its own for each free size, and for each element that follows from sizes."""

    def apart(dims: Sequence[Dim], *, are_sizes: bool) -> Shape:
        return tuple(
            symbol(signed=dim.low < 0 and not are_sizes) if isinstance(dim, Expr) else dim
            for dim in dims
        )

    return Signature(
        [
            Value(
                value.name,
                TensorType(value.dtype, apart(value.shape or (), are_sizes=True)),
                contents=value.contents and apart(value.contents, are_sizes=False),
            )
            for value in inputs
        ]
    )
