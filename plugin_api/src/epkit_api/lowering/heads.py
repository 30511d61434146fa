"""What every kind of attention does with its heads: [batch, heads, tokens, size]."""

from dataclasses import replace

from epkit_api.dims import Dim, maximum, product
from epkit_api.graph import Value
from epkit_api.lowering.builder import Decline
from epkit_api.lowering.copies import copy_parts, dense, reshaped
from epkit_api.lowering.emitter import Emitter
from epkit_api.lowering.primitives import Attention, Rotation, Scoring
from epkit_api.toolkit.views import View

BY_TOKEN = (0, 2, 1, 3)
"""The order in which the heads of a token lie together, so that merging them costs nothing."""


def attention_of(
    builder: Emitter, query: View, key: View, value: View, scoring: Scoring, group: int = 1
) -> Attention:
    """With a new output."""
    output = builder.new((*query.shape[:3], value.shape[3]), query.dtype, BY_TOKEN)
    return Attention(query, key, value, output, group, scoring)


def attended(
    builder: Emitter, query: View, key: View, value: View, scoring: Scoring, group: int = 1
) -> View:
    attention = attention_of(builder, query, key, value, scoring, group)
    builder.attend(attention)
    return attention.output


def split_heads(x: View, heads: Dim) -> View:
    """A view of [batch, tokens, heads * size] by head."""
    (batch, tokens, width), (outer, row, column) = x.shape, x.strides
    size = width // maximum(heads, 1)
    return replace(
        x, shape=(batch, heads, tokens, size), strides=(outer, size * column, row, column)
    )


def merge_heads(builder: Emitter, x: View) -> View:
    batch, heads, tokens, size = x.shape
    return reshaped(builder, x.transposed(BY_TOKEN), (batch, tokens, heads * size))


def appended(builder: Emitter, past: View, new: View) -> View:
    """A cache with new tokens at its end. Its last two axes are the tokens and a head's size."""
    *outer, tokens, size = new.shape
    present = builder.new((*outer, past.shape[-2] + tokens, size), new.dtype)
    return copy_parts(builder, [past, new], new.rank - 2, present)


def scale_for(given: float | None, size: Dim) -> float:
    """The given scale, or else one over the root of the head size."""
    if given is not None:
        return given
    if not isinstance(size, int):
        raise Decline("its attention needs a scale, or a fixed head size")
    return float((size or 1) ** -0.5)


def rotation_by(builder: Emitter, cos: Value, sin: Value, interleaved: int) -> Rotation:
    cosines, sines = (dense(builder, builder.view(table)) for table in (cos, sin))
    *rows, pairs = cosines.shape
    return Rotation(cosines, sines, product(rows), pairs, bool(interleaved))
