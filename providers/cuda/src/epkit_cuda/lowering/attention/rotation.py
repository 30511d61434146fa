"""Rotary embedding."""

from collections.abc import Mapping

from epkit_api.dims import Dim, exact_quotient
from epkit_api.lowering import Rotary, Rotation, View
from epkit_cuda.lowering.attention.arguments import heads_of, in_packs, unit_of
from epkit_cuda.lowering.grids import thread_for_each
from epkit_cuda.lowering.launches import Launches
from epkit_cuda.lowering.source import Argument, fixed, instance


def rotate(builder: Launches, rotary: Rotary) -> None:
    ids, lanes = rotary.positions, lanes_for(rotary.input, rotary.rotation)
    x = in_packs(builder, rotary.input, lanes)
    fields: Mapping[str, Argument] = {
        "input": heads_of(x),
        "output": heads_of(rotary.output),
        "position_ids": ids and [ids, ids.strides[0], 0, ids.strides[1], 0],
        "rotation": checking(builder, rotary.rotation),
        **dict(zip(("batches", "heads", "length"), x.shape, strict=False)),
        "size": fixed(x.shape[3]),
        "batch_step": rotary.batch_step,
        "token_step": rotary.token_step,
    }
    grid = thread_for_each(x.size // lanes)
    builder.launch("rotation", instance("rotate", x.dtype, lanes), grid, fields)


def lanes_for(heads: View, rotation: Rotation | None) -> int:
    """How many elements a thread takes at once."""
    dims: list[Dim] = [heads.shape[3]]
    if rotation:
        dims += [rotation.pairs, rotation.cos.offset, rotation.sin.offset]
    lanes = unit_of(heads)
    while any(exact_quotient(dim, lanes) is None for dim in dims):
        lanes //= 2
    return lanes


def tables_of(rotation: Rotation | None) -> list[Argument]:
    """The struct Rotation, but for its fault."""
    if rotation is None:
        return []
    return [rotation.cos, rotation.sin, rotation.rows, fixed(rotation.pairs), rotation.interleaved]


def checking(builder: Launches, rotation: Rotation | None) -> list[Argument]:
    fault = [builder.fault("a position is outside cos_cache")] if rotation else []
    return [*tables_of(rotation), *fault]
