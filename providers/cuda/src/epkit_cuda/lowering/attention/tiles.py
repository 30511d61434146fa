"""Attention for any number of queries."""

import math

from epkit_api.dims import Dim, ceil_divide, is_positive, product
from epkit_api.lowering import FLOAT, HALF, UNLIMITED, Attention, View
from epkit_api.ops.semantics.number_formats import finite_range
from epkit_cuda.lowering.attention.arguments import (
    fields_of,
    head_sizes,
    heads_of,
    in_packs,
    unit_of,
)
from epkit_cuda.lowering.attention.masks import prepared
from epkit_cuda.lowering.grids import WARP, Grid
from epkit_cuda.lowering.launches import Launches
from epkit_cuda.lowering.source import Argument, form, instance

_WARPS = 4  # as in flash.cuh and attention_by_element.cuh
_SHARED_BYTES = 48 * 2**10
_LARGEST_FLOAT_HEAD = 128  # registers hold no more
_MANY_QUERIES = 2**15  # in all heads together. So many fill a card with tiles twice as tall


def attend_in_tiles(builder: Launches, attention: Attention) -> None:
    sizes, query = head_sizes(builder, attention), attention.query
    is_too_large = query.dtype == FLOAT and max(sizes) > _LARGEST_FLOAT_HEAD
    if is_too_large or any(size % unit_of(query) for size in sizes):
        return _by_element(builder, attention, *sizes)
    query, key, value = (in_packs(builder, x, unit_of(x)) for x in attention[:3])
    masks = _masks(builder, attention)
    scoring = attention.scoring._replace(keep=None, bias=None)
    fields = fields_of(Attention(query, key, value, attention.output, attention.group, scoring))
    switches = _switches(builder, attention) | {"surveyed": "stops" in masks}
    (*entries, queries, _), tiling = query.shape, _tiling(query, *sizes)
    is_tall: Dim = 0
    if max(sizes) <= 64 and (query.dtype != FLOAT or switches["tf32"]):
        is_tall = is_positive(product(query.shape[:3]) - _MANY_QUERIES + 1)
    for tiles, flag in (1, 1 - is_tall), (2, is_tall):
        blocks = product(entries) * ceil_divide(queries, 16 * tiles * _WARPS) * flag
        shape = form("FlashForm", depth=sizes[0], width=sizes[1], tiles=tiles, **tiling, **switches)
        function = instance("attend_in_tiles", query.dtype, shape)
        builder.launch("flash", function, Grid(blocks, _WARPS * WARP, True), fields, masks)
    return None


def _tiling(query: View, depth: int, width: int) -> dict[str, int]:
    keys = 64 if query.dtype != FLOAT and max(depth, width) <= 64 else 32
    row = sum(-(-size // 16) * 16 + unit_of(query) for size in (depth, width))
    return {"keys": keys, "stages": min(_SHARED_BYTES // (keys * row * query.dtype.itemsize), 2)}


def _switches(builder: Launches, attention: Attention) -> dict[str, bool]:
    dtype, scoring = attention.query.dtype, attention.scoring
    # Scores and masks of float16 are small enough to be scaled in either order.
    is_small = dtype == HALF and not 2**16 < abs(scoring.fill) < math.inf
    return {
        "tf32": dtype == FLOAT and builder.target.tf32 and builder.target.capability >= 80,
        "banded": _is_banded(attention),
        "windowed": scoring.before < UNLIMITED,
        "capped": scoring.softcap > 0,
        "kept": scoring.keep is not None,
        "biased": scoring.bias is not None,
        "folded": is_small and scoring.softcap <= 0 and 2**-16 < scoring.scale < 2,
    }


def _is_banded(attention: Attention) -> bool:
    return min(attention.scoring.before, attention.scoring.after) < UNLIMITED


def _masks(builder: Launches, attention: Attention) -> dict[str, Argument]:
    """A mask may end the keys early only if nothing else could hide all those before."""
    scoring, keys, views = attention.scoring, attention.key.shape[2], {}
    is_alone = not (_is_banded(attention) or scoring.ends or (scoring.keep and scoring.bias))
    if scoring.bias:
        views["bias"], stops = prepared(builder, scoring.bias, keys)
    if scoring.keep:
        inverted = scoring.keep_is_inverted
        views["keep"], stops = prepared(builder, scoring.keep, keys, is_inverted=inverted)
        is_alone &= scoring.fill <= finite_range(attention.query.dtype)[0]
    if views and is_alone:
        views["stops"] = stops
    outer = attention.query.shape[:3]
    return {name: heads_of(x.broadcast_to((*outer, x.shape[3]))) for name, x in views.items()}


def _by_element(builder: Launches, attention: Attention, depth: int, width: int) -> None:
    query, rows = attention.query, 4 if max(depth, width) <= 128 else 2  # for the shared memory
    blocks = product(query.shape[:2]) * ceil_divide(query.shape[2], _WARPS * rows)
    function = instance("attend_by_element", query.dtype, depth, width, rows)
    grid = Grid(blocks, _WARPS * WARP)
    builder.launch("attention_by_element", function, grid, fields_of(attention))
