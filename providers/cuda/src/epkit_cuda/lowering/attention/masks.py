"""Masks in the form that flash attention loads. Layers that share one prepare it once."""

from dataclasses import replace
from typing import NamedTuple

from epkit_api.dims import Dim, ceil_divide, product
from epkit_api.lowering import BOOL, INT32, UINT8, View
from epkit_cuda.lowering.attention.arguments import heads_of
from epkit_cuda.lowering.grids import WARP, thread_for_each
from epkit_cuda.lowering.launches import Launches
from epkit_cuda.lowering.source import Code, instance


class Prepared(NamedTuple):
    """Both have four axes, of which the first three broadcast to the scores."""

    rows: View
    stops: View


def prepared(builder: Launches, mask: View, keys: Dim, *, is_inverted: bool = False) -> Prepared:
    key = "mask", mask, keys, is_inverted, builder.condition
    if known := builder.noted(key):
        assert isinstance(known, Prepared)
        return known
    mask = mask.broadcast_to((*(1, 1, 1, *mask.shape[:-1])[-3:], keys))
    outer = tuple(
        n if step != 0 else 1 for n, step in zip(mask.shape[:3], mask.strides, strict=False)
    )
    mask, is_keep = replace(mask, shape=(*outer, keys)), mask.dtype == BOOL
    pitch = ceil_divide(keys, 8) * (1 if is_keep else 8)
    rows = builder.new((*outer, pitch), UINT8 if is_keep else mask.dtype)
    stops, count = builder.new((*outer, 1), INT32), product(outer)
    builder.launch(
        "masks",
        Code("pack_keep") if is_keep else instance("align_bias", mask.dtype),
        thread_for_each(count * WARP),
        [heads_of(mask), rows, stops, count, *outer[1:], keys, pitch, bool(is_inverted)],
    )
    return builder.note(key, Prepared(rows, stops))
