"""The inputs that the plans of a partition take for granted."""

from collections.abc import Sequence
from dataclasses import replace

from epkit_api.dims import Dim, Expr, Shape, as_symbol, symbol
from epkit_api.graph import Graph, TensorType, Value
from epkit_api.ops.contrib import MICROSOFT
from epkit_api.toolkit.signature import Signature


def declared_inputs(graph: Graph) -> list[Value]:
    """An input that sizes an attention's cache is read on the host, and binds a symbol."""
    lengths = set()
    for node in graph.nodes:
        if (node.domain, node.op_type) == (MICROSOFT, "GroupQueryAttention"):
            from epkit_api.ops.rules.microsoft_group_query import TOTAL_LENGTH

            lengths.add(node.input(TOTAL_LENGTH))
        elif node.domain == MICROSOFT and node.op_type in ("Attention", "MultiHeadAttention"):
            from epkit_api.ops.semantics.shared_buffers import past_length_position

            if position := past_length_position(node):
                lengths.add(node.input(position))
    return [
        replace(value, contents=value.contents or (symbol(signed=True),))
        if value in lengths and value.static_shape in ((), (1,))
        else value
        for value in graph.inputs
    ]


def related_by_name(inputs: Sequence[Value]) -> list[Value]:
    """With one symbol for all free sizes of one name, as the exporter meant them."""
    by_name: dict[str, Dim] = {}

    def joined(dims: Sequence[Dim]) -> Shape:
        names = [bare.name if (bare := as_symbol(dim)) else "" for dim in dims]
        return tuple(
            by_name.setdefault(name, dim) if any(map(str.isalpha, name)) else dim
            for name, dim in zip(names, dims, strict=True)
        )

    return [
        replace(
            v, type=TensorType(v.dtype, joined(v.shape)), contents=v.contents and joined(v.contents)
        )
        if v.shape
        else v
        for v in inputs
    ]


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
