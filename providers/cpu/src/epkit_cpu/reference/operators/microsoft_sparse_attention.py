"""SparseAttention, as GroupQueryAttention with a mask of blocks."""

from dataclasses import replace

import numpy as np

from epkit_api.graph import Array, Node
from epkit_api.ops import MICROSOFT, definition_of
from epkit_cpu.reference.operators.microsoft_group_query import group_query_attention
from epkit_cpu.reference.registry import implements


@implements("SparseAttention", domain=MICROSOFT)
def sparse_attention(
    node: Node,
    query: Array,
    key: Array | None,
    value: Array | None,
    past_key: Array,
    past_value: Array,
    row_starts: Array,
    columns: Array,
    total_length: Array,
    lengths: Array,
    cos: Array | None = None,
    sin: Array | None = None,
) -> tuple[Array | None, ...]:
    attributes, total, count = node.attributes, int(total_length.item()), query.shape[1]
    layouts, block = _unpacked(row_starts, columns), attributes["sparse_block_size"]
    if total > (most := min(past_key.shape[2], layouts.shape[1] * block)):
        raise ValueError(f"total_sequence_length is {total}, but cache and layout allow {most}")
    positions = np.maximum(np.minimum(lengths.reshape(-1, 1), total) - count, 0) + np.arange(count)
    by_head = np.tile(layouts, (attributes["num_heads"] // len(layouts), 1, 1))
    visible = by_head[:, positions // block].swapaxes(0, 1)[..., np.arange(total) // block]
    dense = definition_of(MICROSOFT, "GroupQueryAttention")
    assert dense is not None
    node = replace(node, attributes={**dense.defaults, **attributes})
    return group_query_attention(
        node, query, key, value, past_key, past_value, lengths - 1, total_length, cos, sin,
        bias=visible,
    )  # fmt: skip


def _unpacked(row_starts: Array, columns: Array) -> Array:
    """[layouts, blocks, blocks], from compressed rows."""
    blocks = row_starts.shape[1] - 1
    layouts = np.zeros((len(row_starts), blocks, blocks), bool)
    for layout, starts, seen in zip(layouts, row_starts, columns, strict=True):
        counts, used = np.diff(starts), seen[starts[0] : starts[-1]]
        if (counts < 0).any() or counts.sum() != len(used) or (used // blocks).any():
            raise ValueError("block_row_indices and block_col_indices describe no layout")
        layout[np.arange(blocks).repeat(counts), used] = True
    return layouts
