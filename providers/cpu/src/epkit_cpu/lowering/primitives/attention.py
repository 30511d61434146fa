"""The step behind every kind of attention."""

from dataclasses import replace
from typing import Any

from epkit_api.dims import Dim, ceil_divide, minimum
from epkit_api.lowering import INT64, Attention, View, with_adjacent
from epkit_cpu.lowering.emitter import CpuEmitter

# As in the kernels' header.
_SEGMENT_KEYS, _MAX_SEGMENTS, _PARTIAL_ALIGNMENT = 128, 16, 16


def attend(builder: CpuEmitter, attention: Attention) -> None:
    query, key, value, output, group, scoring = attention
    (batches, heads, queries, depth), (keys, width) = query.shape, value.shape[2:]
    keep, bias = (
        mask and _with_adjacent_keys(builder, mask) for mask in (scoring.keep, scoring.bias)
    )
    only = None if keep and bias else keep or bias
    survey = only and _survey(builder, only, keys, is_inverted=scoring.keep_is_inverted)
    scores = (batches, heads, queries, keys)
    narrow = minimum(queries, builder.library.lanes // 3)
    segments = minimum(ceil_divide(keys, _SEGMENT_KEYS), _MAX_SEGMENTS)
    longest_segment = _SEGMENT_KEYS + ceil_divide(keys, _MAX_SEGMENTS)
    partial = (ceil_divide(width, _PARTIAL_ALIGNMENT) + 1) * _PARTIAL_ALIGNMENT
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
        scratch=builder.scratch((depth + 3 * width + 96) * 64 + group * narrow * longest_segment),
        partials=builder.new((batches, heads, narrow, segments, partial)),
    )


def _with_adjacent_keys(builder: CpuEmitter, mask: View) -> View:
    """The mask in four axes, with those that only repeat it cut to one element."""
    mask = mask.broadcast_to((1,) * (4 - mask.rank) + mask.shape)
    pairs = zip(mask.shape, mask.strides, strict=True)
    shape = tuple(minimum(size, 1) if stride == 0 else size for size, stride in pairs)
    return with_adjacent(builder, replace(mask, shape=shape))


def _survey(builder: CpuEmitter, mask: View, keys: Dim, *, is_inverted: bool) -> View:
    """Where each row of the mask matters. All heads and layers that have the mask share this."""
    key = "survey", mask, keys, is_inverted
    if (survey := builder.noted(key)) is None:
        batches, heads, rows, _ = mask.shape
        survey = builder.note(key, builder.new((batches, heads, rows, 2), INT64))
        builder.emit(
            "survey_mask",
            mask=matrices(mask.broadcast_to((batches, heads, rows, keys))),
            output=survey,
            type=builder.element_type(mask.dtype),
            is_inverted=int(is_inverted),
            batches=batches,
            heads=heads,
            rows=rows,
            keys=keys,
        )
    assert isinstance(survey, View)
    return survey


def matrices(view: View | None) -> dict[str, Any] | None:
    """The kernels' Matrices argument."""
    if view is None:
        return None
    return {
        "data": view,
        **dict(zip(("batch", "head", "row", "column"), view.strides, strict=True)),
    }
