"""An attention as its kernels are told of it."""

from collections.abc import Mapping

from epkit_api.dims import at_least, exact_quotient
from epkit_api.lowering import Attention, Decline, View, copied
from epkit_cuda.lowering.launches import Launches
from epkit_cuda.lowering.source import Argument, Code

WIDEST_LOAD = 16
_LARGEST_HEAD = 256
_MOST_TOKENS = 2**30
_UNDEFINED = {"PLAIN": "STAYS_NAN", "NAN_TO_ZERO": "ALWAYS_ZERO", "HIDING": "ZERO_IF_ALL_HIDDEN"}


def fields_of(attention: Attention) -> Mapping[str, Argument]:
    """Those of the struct Attention."""
    query, key, value, output, group, scoring = attention
    (batches, heads, queries, _), keys = query.shape, key.shape[2]
    scores = (batches, heads, queries, keys)
    return {
        "query": heads_of(query),
        "key": heads_of(key),
        "value": heads_of(value),
        "output": heads_of(output),
        "keep": heads_of(scoring.keep and scoring.keep.broadcast_to(scores)),
        "bias": heads_of(scoring.bias and scoring.bias.broadcast_to(scores)),
        "sinks": scoring.sinks,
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
        "keep_is_inverted": bool(scoring.keep_is_inverted),
        "undefined": Code(f"Undefined::{_UNDEFINED[scoring.rule]}"),
    }


def heads_of(view: View | None) -> Argument:
    return None if view is None else [view, *view.strides]


def head_sizes(builder: Launches, attention: Attention) -> tuple[int, int]:
    """Of the keys and of the values, which kernels are compiled for. Declines what none takes."""
    query, key, value = attention[:3]
    depth = next((n for n in (query.shape[3], key.shape[3]) if isinstance(n, int)), 0)
    width = value.shape[3] if isinstance(value.shape[3], int) else 0
    if min(depth, width) < 1 or max(depth, width) > _LARGEST_HEAD:
        raise Decline(f"its attention needs a fixed head size of at most {_LARGEST_HEAD}")
    if not builder.assumes(*(at_least(_MOST_TOKENS, x.shape[2]) for x in (query, key))):
        raise Decline("its attention takes at most 2^30 tokens")
    return depth, width


def unit_of(view: View) -> int:
    """The elements of the widest load."""
    return WIDEST_LOAD // view.dtype.itemsize


def in_packs(builder: Launches, view: View, lanes: int) -> View:
    """With adjacent elements, and every row aligned to `lanes` of them, which divides its size."""
    steps = [step for size, step in zip(view.shape[:-1], view.strides, strict=False) if size != 1]
    is_aligned = all(exact_quotient(dim, lanes) is not None for dim in (view.offset, *steps))
    return view if is_aligned and view.is_adjacent(-1) else copied(builder, view)
