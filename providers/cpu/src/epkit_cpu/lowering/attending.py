"""The step behind every kind of attention. Tensors are (batch, heads, sequence, head size)."""

from dataclasses import replace
from typing import Any, Literal
from weakref import WeakKeyDictionary

import numpy as np

from epkit_api.dims import Dim, maximum, minimum
from epkit_api.records import record
from epkit_api.toolkit.views import View
from epkit_cpu.lowering.builder import Builder
from epkit_cpu.lowering.chain import element_type
from epkit_cpu.lowering.copies import copy, reshaped, with_adjacent
from epkit_cpu.lowering.registry import Decline

UNLIMITED = 2**48
"""A reach that no sequence exceeds."""

_surveys: WeakKeyDictionary[Builder, dict[tuple[View, Dim, bool], View]] = WeakKeyDictionary()


@record
class Scoring:
    """How products of queries and keys become weights. The kernel's header explains each field."""

    scale: float
    softcap: float = 0.0
    keep: View | None = None
    keep_is_inverted: bool = False
    fill: float = float("-inf")
    bias: View | None = None
    sinks: View | None = None
    rule: Literal["PLAIN", "NAN_TO_ZERO", "HIDING"] = "HIDING"
    ends: View | None = None
    start: Dim = 0
    before: int = UNLIMITED
    after: int = UNLIMITED


def attend(
    builder: Builder, query: View, key: View, value: View, scoring: Scoring, group: int = 1
) -> View:
    """`group` adjacent heads of the query share one of the key and the value."""
    (batches, heads, queries, depth), (keys, width) = query.shape, value.shape[2:]
    # Heads innermost, since what follows nearly always joins them.
    output = builder.new((batches, heads, queries, width), order=(0, 2, 1, 3))

    keep, bias = (
        mask and _with_adjacent_keys(builder, mask) for mask in (scoring.keep, scoring.bias)
    )
    only = None if keep and bias else keep or bias
    survey = only and _survey(builder, only, keys, is_inverted=scoring.keep_is_inverted)
    scores = (batches, heads, queries, keys)
    builder.emit(
        "attention",
        operations=2 * batches * heads * queries * keys * (depth + width),
        query=matrices(with_adjacent(builder, query)),
        key=matrices(key),
        value=matrices(value),
        output=matrices(output),
        keep=matrices(keep and keep.broadcast_to(scores)),
        keep_is_inverted=int(scoring.keep_is_inverted),
        bias=matrices(bias and bias.broadcast_to(scores)),
        survey=matrices(survey and survey.broadcast_to((*scores[:3], 2))),
        sinks=scoring.sinks,
        batches=batches,
        heads=heads,
        group=group,
        queries=queries,
        keys=keys,
        depth=depth,
        width=width,
        scale=scoring.scale,
        softcap=scoring.softcap,
        fill=scoring.fill,
        rule=builder.library.constant(f"SCORES_{scoring.rule}"),
        reach={name: getattr(scoring, name) for name in ("ends", "start", "before", "after")},
        scratch=builder.scratch((depth + 3 * width + 96) * 64 + 4 * (keys + 16)),
    )
    return output


def _with_adjacent_keys(builder: Builder, mask: View) -> View:
    """The mask in four axes, with those that only repeat it cut to one element."""
    mask = mask.broadcast_to((1,) * (4 - mask.rank) + mask.shape)
    pairs = zip(mask.shape, mask.strides, strict=True)
    shape = tuple(minimum(size, 1) if stride == 0 else size for size, stride in pairs)
    return with_adjacent(builder, replace(mask, shape=shape))


def _survey(builder: Builder, mask: View, keys: Dim, *, is_inverted: bool) -> View:
    """Where each row of the mask matters. All heads and layers that have the mask share this."""
    known, key = _surveys.setdefault(builder, {}), (mask, keys, is_inverted)
    if key not in known:
        batches, heads, rows, _ = mask.shape
        known[key] = builder.new((batches, heads, rows, 2), np.dtype(np.int64))
        builder.emit(
            "survey_mask",
            mask=matrices(mask.broadcast_to((batches, heads, rows, keys))),
            output=known[key],
            type=element_type(builder, mask.dtype),
            is_inverted=int(is_inverted),
            batches=batches,
            heads=heads,
            rows=rows,
            keys=keys,
        )
    return known[key]


def matrices(view: View | None) -> dict[str, Any] | None:
    """The kernels' Matrices argument."""
    if view is None:
        return None
    return {
        "data": view,
        **dict(zip(("batch", "head", "row", "column"), view.strides, strict=True)),
    }


def split_heads(x: View, heads: Dim) -> View:
    """A view of (batch, sequence, heads * size) by head."""
    (batch, length, width), (outer, row, column) = x.shape, x.strides
    size = width // maximum(heads, 1)
    return replace(
        x, shape=(batch, heads, length, size), strides=(outer, size * column, row, column)
    )


def merge_heads(builder: Builder, x: View) -> View:
    batch, heads, length, size = x.shape
    return reshaped(builder, x.transposed((0, 2, 1, 3)), (batch, length, heads * size))


def appended(builder: Builder, past: View, new: View) -> View:
    """A cache with new tokens at its end. Its last two axes are the sequence and a head's size."""
    *outer, length, size = new.shape
    kept, axis = past.shape[-2], new.rank - 2
    present = builder.new((*outer, kept + length, size))
    copy(builder, replace(past, shape=(*outer, kept, size)), present.sliced(axis, 0, kept))
    copy(builder, new, present.sliced(axis, kept, length))
    return present


def scale_for(given: float | None, size: Dim) -> float:
    """The given scale, or else one over the root of the head size."""
    if given is not None:
        return given
    if not isinstance(size, int):
        raise Decline
    return float((size or 1) ** -0.5)
