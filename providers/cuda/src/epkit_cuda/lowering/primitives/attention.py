"""Fused attention, and the rotation and caching of tokens before it."""

from collections.abc import Mapping

from epkit_api.dims import Dim, ceil_divide, is_positive, maximum, minimum
from epkit_api.lowering import Attention, CacheStep, Decline, Rotary, Rotation, View
from epkit_cuda.lowering.grids import WARP, Grid, thread_for_each
from epkit_cuda.lowering.launches import Launches
from epkit_cuda.lowering.source import Argument, Code, instance

_WARPS = 4  # as in attention.cuh
_LARGEST_HEAD = 256
_FEW_QUERIES = 4
_COPYING_THREADS = (
    2**18
)  # they fill a card, and a step in place must not launch one for each element
_UNDEFINED = {"PLAIN": "STAYS_NAN", "NAN_TO_ZERO": "ALWAYS_ZERO", "HIDING": "ZERO_IF_ALL_HIDDEN"}


def attend(builder: Launches, attention: Attention) -> None:
    query, key, value, output, group, scoring = attention
    if scoring.sinks:
        raise Decline("its attention has no sinks")
    (batches, heads, queries, _), keys = query.shape, key.shape[2]
    depth, width = _head_size(query.shape[3], key.shape[3]), _head_size(value.shape[3])
    scores = (batches, heads, queries, keys)
    fields: Mapping[str, Argument] = {
        "query": _heads(query),
        "key": _heads(key),
        "value": _heads(value),
        "output": _heads(output),
        "mask": _heads(scoring.keep and scoring.keep.broadcast_to(scores)),
        "bias": _heads(scoring.bias and scoring.bias.broadcast_to(scores)),
        "ends": scoring.ends,
        "batches": batches,
        "heads": heads,
        "group": group,
        "queries": queries,
        "keys": keys,
        "start": scoring.start,
        "before": scoring.before,
        "after": scoring.after,
        "scale": float(scoring.scale),
        "softcap": float(scoring.softcap) if scoring.softcap > 0 else None,
        "fill": float(scoring.fill),
        "mask_hides": bool(scoring.keep_is_inverted),
        "undefined": Code(f"Undefined::{_UNDEFINED[scoring.rule]}"),
    }
    many = is_positive(queries - _FEW_QUERIES)
    rows = 4 if max(depth, width) <= 128 else 2  # for 48 KiB of shared memory
    tiles = Grid(batches * heads * ceil_divide(queries, _WARPS * rows), _WARPS * WARP)
    tiled = instance("attend_in_tiles", query.dtype, depth, width, rows)
    builder.launch("attention", tiled, tiles.only_if(many), fields)
    singles = Grid(batches * heads * queries, _WARPS * WARP)
    single = instance("attend_one_by_one", query.dtype, depth, width)
    builder.launch("attention", single, singles.only_if(1 - many), fields)


def rotate(builder: Launches, rotary: Rotary) -> None:
    x, ids = rotary.input, rotary.positions
    fields: Mapping[str, Argument] = {
        "input": _heads(x),
        "output": _heads(rotary.output),
        "position_ids": ids and [ids, ids.strides[0], 0, ids.strides[1], 0],
        "rotation": _rotation(builder, rotary.rotation),
        **dict(zip(("count", "heads", "length", "size"), (x.size, *x.shape[1:]), strict=True)),
        "batch_step": rotary.batch_step,
        "token_step": rotary.token_step,
    }
    builder.launch("cache", instance("rotate", x.dtype), thread_for_each(x.size), fields)


def append_cache(builder: Launches, step: CacheStep) -> None:
    (batches, heads, queries, size), (keys, values) = step.query.shape, step.present
    past_key, past_value = step.past or (None, None)
    fields: Mapping[str, Argument] = {
        "query": _heads(step.query),
        "key": _heads(step.fresh[0]),
        "value": _heads(step.fresh[1]),
        "past_key": _heads(past_key),
        "past_value": _heads(past_value),
        "turned_query": step.rotated,
        "present_key": keys,
        "present_value": values,
        "last_keys": step.last_positions,
        "position_ids": step.positions,
        "ends": step.ends,
        "rotation": step.rotation and _rotation(builder, step.rotation),
        "batches": batches,
        "heads": heads,
        "kv_heads": keys.shape[1],
        "size": size,
        "queries": queries,
        "new_keys": step.fresh[0].shape[2],
        "past": past_key.shape[2] if past_key else 0,
        "capacity": keys.shape[2],
        "total": step.total,
        "fault": builder.fault("seqlens_k does not fit total_sequence_length or the cache"),
    }
    grid = thread_for_each(maximum(step.query.size, minimum(keys.size, _COPYING_THREADS)))
    builder.launch("cache", instance("advance_cache", keys.dtype), grid, fields)


def _heads(view: View | None) -> Argument:
    return None if view is None else [view, *view.strides]


def _rotation(builder: Launches, rotation: Rotation) -> Argument:
    return [*rotation, builder.fault("a position is outside cos_cache")]


def _head_size(*choices: Dim) -> int:
    """The first of these equal sizes that is a number. Kernels are compiled for it."""
    size = next((size for size in choices if isinstance(size, int)), 0)
    if not 0 < size <= _LARGEST_HEAD:
        raise Decline(f"its attention needs a fixed head size of at most {_LARGEST_HEAD}")
    return size
