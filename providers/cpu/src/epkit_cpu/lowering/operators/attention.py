"""Attention, in one step."""

from typing import Any

from epkit_api import Node
from epkit_api.toolkit.raising import DOMAIN
from epkit_cpu.lowering.builder import Builder
from epkit_cpu.lowering.copies import reshaped, with_adjacent
from epkit_cpu.lowering.registry import lowers
from epkit_cpu.plan.view import View


@lowers("ScaledDotProduct", domain=DOMAIN)
def scaled_dot_product(builder: Builder, node: Node) -> None:
    query, key, value, keep, bias = (builder.view(v) if v else None for v in node.inputs)
    assert query and key and value
    shape = builder.shape(node.output)
    batches, heads, queries, width = (1, 1, *shape)[-4:]
    depth, keys = key.shape[-2:]
    # Heads innermost, since what follows nearly always joins them.
    output = builder.new((batches, heads, queries, width), order=(0, 2, 1, 3))

    def matrices(view: View | None, *last: Any) -> dict[str, Any] | None:
        if view is None:
            return None
        view = view.broadcast_to((batches, heads, *last))
        return {
            "data": view,
            **dict(zip(("batch", "head", "row", "column"), view.strides, strict=True)),
        }

    padded_keys = builder.in_vectors(keys)
    builder.emit(
        "attention",
        operations=2 * batches * heads * queries * keys * (depth + width),
        query=matrices(with_adjacent(builder, query), queries, depth),
        key=matrices(key, depth, keys),
        value=matrices(value, keys, width),
        output=matrices(output, queries, width),
        keep=matrices(keep, queries, keys),
        bias=matrices(with_adjacent(builder, bias) if bias and bias.rank else bias, queries, keys),
        batches=batches,
        heads=heads,
        queries=queries,
        keys=keys,
        depth=depth,
        width=width,
        scale=node.attributes["scale"],
        fill=node.attributes["fill"],
        nan_to_zero=int(node.attributes["nan_to_zero"]),
        scratch=builder.scratch(
            (depth + builder.library.tile_rows) * padded_keys + keys * builder.in_vectors(width)
        ),
    )
    builder.set(node.output, reshaped(builder, output, shape))
