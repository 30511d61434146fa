"""Choosing each token's experts, and gathering the choices into tiles."""

from collections.abc import Mapping
from typing import NamedTuple

from epkit_api import Node
from epkit_api.dims import Dim, is_positive, minimum, total
from epkit_api.lowering import INT32, Decline, View, dense
from epkit_api.ops.semantics.experts import GIVEN_SHARES
from epkit_cuda.lowering.experts.tilings import Tiling
from epkit_cuda.lowering.grids import WARP, Grid, thread_for_each
from epkit_cuda.lowering.launches import Launches
from epkit_cuda.lowering.source import Argument, form, instance

_MOST_EXPERTS = 1024
_WARPS = 16


class Routes(NamedTuple):
    tiles: View
    members: View
    shares: View
    chosen: int
    tilings: Mapping[Tiling, Dim]
    """Each with its condition."""


def most_tiles(tiling: Tiling, choices: Dim, experts: Dim) -> Dim:
    """Each expert that is chosen at all may leave one tile partly empty."""
    return (choices + minimum(choices, experts) * (tiling.tokens - 1)) // tiling.tokens


def route(builder: Launches, node: Node, experts: int, tilings: Mapping[Tiling, Dim]) -> Routes:
    logits, chosen = dense(builder, builder.view(node.reads[1])), node.attributes["k"]
    if experts > _MOST_EXPERTS or chosen > WARP:
        raise Decline(f"it chooses at most {WARP} experts, of at most {_MOST_EXPERTS}")
    tokens, given = logits.shape[0], builder.optional_view(node.input(GIVEN_SHARES))
    shares, members = builder.new((tokens, chosen)), builder.new((experts, tokens), INT32)
    routing: Argument = {
        "logits": logits,
        "given_shares": given and dense(builder, given),
        "choices": builder.new(shares.shape, INT32),
        "shares": shares,
        "tokens": tokens,
    }
    normalizes = bool(node.attributes["normalize_routing_weights"])
    kind = form("RoutingForm", experts=experts, chosen=chosen, normalizes=normalizes), logits.dtype
    many = is_positive(tokens - _WARPS)
    grid = thread_for_each(tokens * WARP).only_if(many)
    builder.launch("routing", instance("route", *kind), grid, routing)

    count = total([flag * most_tiles(each, shares.size, experts) for each, flag in tilings.items()])
    size = total([flag * each.tokens for each, flag in tilings.items()])
    tiles = builder.new((count, 4), INT32)
    builder.launch(
        "routing",
        instance("gather_choices", *kind),
        Grid(is_positive(tokens), _WARPS * WARP, is_exact=True),
        routing,
        [members, tiles, count, size, 1 - many],
        early=True,
    )
    return Routes(tiles, members, shares, chosen, tilings)
