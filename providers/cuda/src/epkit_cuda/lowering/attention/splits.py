"""Attention for a single query of each head, with the keys split among blocks."""

from collections.abc import Mapping

from epkit_api.dims import Dim, maximum, minimum
from epkit_api.lowering import FLOAT, INT32, Attention, View, scalar
from epkit_cuda.lowering.attention.arguments import fields_of, head_sizes, in_packs, unit_of
from epkit_cuda.lowering.grids import WARP, Grid
from epkit_cuda.lowering.launches import Launches
from epkit_cuda.lowering.source import Argument, form, instance

_THREADS = 8 * WARP  # as in split_keys.cuh
_MOST_SPLITS = 16  # 32 measured slower
_ENOUGH_BLOCKS = 256


def can_split(builder: Launches, attention: Attention) -> bool:
    (depth, width), unit = head_sizes(builder, attention), unit_of(attention.query)
    return depth == width <= unit * WARP and depth % unit == 0


def attend_by_splits(
    builder: Launches,
    attention: Attention,
    token: Mapping[str, Argument] | None = None,
    *,
    early: bool = False,
) -> None:
    """`token` has the fields of a NewToken. An `early` launch reads the keys before it waits."""
    size = head_sizes(builder, attention)[0]
    query, key, value = (in_packs(builder, x, unit_of(x)) for x in attention[:3])
    most = 8 if size <= 128 else 4  # for the registers and the shared memory
    group = max(n for n in range(1, most + 1) if attention.group % n == 0)
    groups = query.shape[0] * (query.shape[1] // group)
    splits = minimum(maximum(_ENOUGH_BLOCKS // maximum(groups, 1), 1), _MOST_SPLITS)
    partials = builder.new((groups, splits, group, size + 2), FLOAT)
    shape = form("SplitForm", size=size, group=group, appends=token is not None)
    builder.launch(
        "split_keys",
        instance("attend_by_splits", query.dtype, shape),
        Grid(groups * splits, _THREADS, True),
        fields_of(attention._replace(query=query, key=key, value=value)),
        [partials, _arrivals(builder, groups), splits],
        token or {},
        early=early,
    )


def _arrivals(builder: Launches, groups: Dim) -> View:
    """Zeros, which each layer leaves so for the next."""
    key = "arrivals", groups, builder.condition
    counters: View | None = builder.noted(key)
    if counters is None:
        counters = builder.note(key, builder.new((groups,), INT32))
        builder.map(scalar(builder, 0, INT32), counters)
    return counters
