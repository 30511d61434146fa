"""The fused attention kernels, for every operator that needs them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from epkit_api.dims import Dim, ceil_divide
from epkit_api.toolkit.views import View
from epkit_cuda.lowering.builder import Builder
from epkit_cuda.lowering.copies import reshaped
from epkit_cuda.lowering.grids import WARP, Grid, is_positive
from epkit_cuda.lowering.registry import Decline
from epkit_cuda.lowering.source import Argument, Code, instance

BY_TOKEN = (0, 2, 1, 3)
"""The order in which the heads of a token lie together, so that merging them costs nothing."""

_WARPS = 4  # as in attention.cuh
_LARGEST_HEAD = 256
_FEW_QUERIES = 4


@dataclass(frozen=True, kw_only=True)
class Scoring:
    """See `Attention` in attention.cuh."""

    scale: float | None
    undefined: Literal["STAYS_NAN", "ZERO_IF_ALL_HIDDEN", "ALWAYS_ZERO"] = "ZERO_IF_ALL_HIDDEN"
    mask: View | None = None
    mask_hides: bool = False
    fill: float = -math.inf
    bias: View | None = None
    softcap: float = 0.0
    is_causal: bool = False
    start: Dim = 0
    last_keys: View | None = None
    window: int = -1


def heads_argument(view: View | None) -> Argument:
    return None if view is None else [view, *view.strides]


def split_heads(builder: Builder, x: View, heads: int) -> View:
    """[batch, tokens, heads * size] as [batch, heads, tokens, size]."""
    batch, tokens, width = x.shape
    return reshaped(builder, x, (batch, tokens, heads, width // heads)).transposed(BY_TOKEN)


def merge_heads(builder: Builder, x: View) -> View:
    batch, heads, tokens, size = x.shape
    return reshaped(builder, x.transposed(BY_TOKEN), (batch, tokens, heads * size))


def head_size(*choices: Dim) -> int:
    """The first of these equal sizes that is a number. Kernels are compiled for it."""
    size = next((size for size in choices if isinstance(size, int)), 0)
    if not 0 < size <= _LARGEST_HEAD:
        raise Decline(f"its attention needs a fixed head size of at most {_LARGEST_HEAD}")
    return size


def attend(
    builder: Builder, query: View, key: View, value: View, group: int, scoring: Scoring
) -> View:
    """All are [batch, heads, tokens, size]. A `group` of query heads shares one of the others."""
    (batches, heads, queries, _), keys = query.shape, key.shape[2]
    depth, width = head_size(query.shape[3], key.shape[3]), head_size(value.shape[3])
    output = builder.new((batches, heads, queries, width), query.dtype, BY_TOKEN)
    scores = (batches, heads, queries, keys)
    fields: Mapping[str, Argument] = {
        "query": heads_argument(query),
        "key": heads_argument(key),
        "value": heads_argument(value),
        "output": heads_argument(output),
        "mask": heads_argument(scoring.mask and scoring.mask.broadcast_to(scores)),
        "bias": heads_argument(scoring.bias and scoring.bias.broadcast_to(scores)),
        "last_keys": scoring.last_keys,
        "batches": batches,
        "heads": heads,
        "group": group,
        "queries": queries,
        "keys": keys,
        "start": scoring.start,
        "window": scoring.window,
        "scale": float(depth**-0.5 if scoring.scale is None else scoring.scale),
        "softcap": float(scoring.softcap) if scoring.softcap > 0 else None,
        "fill": float(scoring.fill),
        "is_causal": scoring.is_causal,
        "mask_hides": scoring.mask_hides,
        "undefined": Code(f"Undefined::{scoring.undefined}"),
    }
    many = is_positive(queries - _FEW_QUERIES)
    rows = 4 if max(depth, width) <= 128 else 2  # for 48 KiB of shared memory
    tiles = Grid(batches * heads * ceil_divide(queries, _WARPS * rows), _WARPS * WARP)
    tiled = instance("attend_in_tiles", query.dtype, depth, width, rows)
    builder.launch("attention", tiled, tiles.only_if(many), fields)
    singles = Grid(batches * heads * queries, _WARPS * WARP)
    single = instance("attend_one_by_one", query.dtype, depth, width)
    builder.launch("attention", single, singles.only_if(1 - many), fields)
    return output
