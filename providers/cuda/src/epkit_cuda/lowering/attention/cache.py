"""A cache of keys and values: one kernel for a token, two for a prompt, and one to slide it."""

from collections.abc import Mapping

from epkit_api.dims import Dim, maximum, minimum
from epkit_api.lowering import INT64, Attention, CacheStep, View
from epkit_cuda.lowering.attention.arguments import heads_of, in_packs, unit_of
from epkit_cuda.lowering.attention.rotation import checking, lanes_for, tables_of
from epkit_cuda.lowering.attention.splits import attend_by_splits, can_split
from epkit_cuda.lowering.attention.tiles import attend_in_tiles
from epkit_cuda.lowering.grids import thread_for_each
from epkit_cuda.lowering.launches import Launches, is_between
from epkit_cuda.lowering.source import Argument, fixed, instance

# They fill a card, and a step in place must not launch one for each element.
_COPYING_THREADS = 2**18


def attend(builder: Launches, attention: Attention) -> None:
    """Self-attention seldom has one token, and so is spared a second kernel."""
    queries, keys = attention.query.shape[2], attention.key.shape[2]
    single = is_between(queries, 1, 1) if queries != keys and can_split(builder, attention) else 0
    if single != 0:
        with builder.only_if(single):
            attend_by_splits(builder, attention)
    with builder.only_if(1 - single):
        attend_in_tiles(builder, attention)


def attend_to_cache(builder: Launches, step: CacheStep, attention: Attention) -> None:
    lanes = lanes_for(step.query, step.rotation)
    step = step._replace(
        query=in_packs(builder, step.query, lanes),
        fresh=_both_in_packs(builder, step.fresh, lanes),
        past=step.past and _both_in_packs(builder, step.past, lanes),
    )
    single: Dim = 0
    if step.past and lanes == unit_of(step.query) and can_split(builder, attention):
        single = minimum(*(is_between(x.shape[2], 1, 1) for x in (step.query, step.fresh[0])))
        with builder.only_if(single):
            ends = _attend_with_token(builder, step, attention)
            _slide(builder, step, ends, lanes)
    with builder.only_if(1 - single):
        _advance(builder, step, lanes)
        attend_in_tiles(builder, attention)
        _slide(builder, step, step.ends, lanes)


def _advance(builder: Launches, step: CacheStep, lanes: int) -> None:
    fields: Mapping[str, Argument] = {
        "lengths": _lengths(builder, step),
        "query": heads_of(step.query),
        "turned_query": heads_of(step.rotated),
        **_caches(step),
        "rotation": checking(builder, step.rotation),
        "ends": step.ends,
        "heads": step.query.shape[1],
    }
    copying = minimum(step.present[0].size // lanes, _COPYING_THREADS)
    grid = thread_for_each(maximum(maximum(step.query.size // lanes, copying), step.ends.size))
    builder.launch("cache", instance("advance_cache", step.query.dtype, lanes), grid, fields)


def _attend_with_token(builder: Launches, step: CacheStep, attention: Attention) -> View:
    """Gives the ends. Only a cache that grows, or a bias, ties an argument to the total length."""
    assert step.past is not None
    tables = step.rotation[:2] if step.rotation else ()
    limits = step.total, step.past[0].shape[2], step.rotation and step.rotation[2:4]
    key = "places", step.last_positions, step.positions, limits, _window(step), builder.condition
    places: list[View] | None = builder.noted(key)
    # What it reads early must have been written before the last ordinary launch.
    early = places is not None and all(map(builder.is_given, (*step.past, *tables)))
    ends, rows, angles = places or builder.note(key, _placed(builder, step))
    keys, values = (past.sliced(2, 0, step.present[0].shape[2]) for past in step.past)
    scoring = attention.scoring._replace(ends=ends)
    if bias := scoring.bias:  # it has a column for each key in use, and not for each row
        bias = bias.broadcast_to((*bias.shape[:-1], step.total))
        scoring = scoring._replace(bias=bias.sliced(bias.rank - 1, 0, keys.shape[2]))
    token = {**_caches(step), "rotation": tables_of(step.rotation), "rows": rows, "angles": angles}
    attention = attention._replace(query=step.query, key=keys, value=values, scoring=scoring)
    attend_by_splits(builder, attention, token, early=early)
    return ends


def _slide(builder: Launches, step: CacheStep, ends: View, lanes: int) -> None:
    if not (step.sliding and step.past):
        return
    (window, results), (batches, heads, rows, size) = step.sliding, step.present[0].shape
    caches: Argument = list(zip(step.past, step.present, results, strict=True))
    fields: Argument = [
        caches,
        ends,
        batches,
        heads,
        results[0].shape[2],
        rows,
        fixed(size),
        window,
    ]
    grid = thread_for_each(results[0].size // lanes)
    builder.launch("cache", instance("slide", step.query.dtype, lanes), grid, fields, early=True)


def _window(step: CacheStep) -> int | None:
    return step.sliding.window if step.sliding else None


def _placed(builder: Launches, step: CacheStep) -> list[View]:
    places = [builder.new(step.ends.shape, INT64) for _ in range(3)]
    builder.launch(
        "cache",
        instance("place_tokens", step.query.dtype),
        thread_for_each(step.ends.size),
        _lengths(builder, step),
        checking(builder, step.rotation),
        places,
    )
    return places


def _lengths(builder: Launches, step: CacheStep) -> Argument:
    return {
        "last_keys": step.last_positions,
        "position_ids": step.positions,
        "batches": step.query.shape[0],
        "queries": step.query.shape[2],
        "new_keys": step.fresh[0].shape[2],
        "past": step.past[0].shape[2] if step.past else 0,
        "total": step.total,
        "window": _window(step),
        "fault": builder.fault("seqlens_k does not fit total_sequence_length or the cache"),
    }


def _caches(step: CacheStep) -> dict[str, Argument]:
    caches = zip(
        ("keys", "values"), step.fresh, step.past or (None, None), step.present, strict=True
    )
    return {
        name: {
            "fresh": heads_of(fresh),
            "past": past,
            "present": present,
            "heads": present.shape[1],
            "size": fixed(present.shape[3]),
            "past_rows": past.shape[2] if past else 0,
            "rows": present.shape[2],
        }
        for name, fresh, past, present in caches
    }


def _both_in_packs(builder: Launches, pair: tuple[View, View], lanes: int) -> tuple[View, View]:
    return in_packs(builder, pair[0], lanes), in_packs(builder, pair[1], lanes)
