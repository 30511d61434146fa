"""What the primitives are told. Sizes are expressions, and a field that is None is absent."""

import math
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

from epkit_api.dims import MAX_SIZE, Dim
from epkit_api.graph import Value
from epkit_api.lowering.terms import Term
from epkit_api.ops.semantics.windows import Window
from epkit_api.toolkit.views import View

Reduction: TypeAlias = Literal[
    "sum",
    "mean",
    "max",
    "min",
    "product",
    "sum_of_squares",
    "sum_of_magnitudes",
    "first_max",
    "last_max",
    "first_min",
    "last_min",
]
"""The last four give a position, at which a NaN beats every number."""

Pooling: TypeAlias = Literal["max", "average", "average_with_padding"]

UNLIMITED = MAX_SIZE
"""A reach that no sequence exceeds."""
NO_AXIS = Window(size=1, kernel=1, stride=1, dilation=1, before=0, after=0, output=1)
"""What stands in for an axis that a tensor lacks."""


class Lines(NamedTuple):
    """Both tensors are dense in one order. The input lies as [outer, length, inner]."""

    input: View
    output: View
    outer: Dim
    length: Dim
    inner: Dim


class Rows(NamedTuple):
    """Both tensors are dense in one order, and lie as [rows, width]."""

    input: View
    output: View
    rows: Dim
    width: Dim


class Norm(NamedTuple):
    """Each row, less its mean if `centre`, over the root of its mean square plus epsilon."""

    epsilon: float
    centre: bool
    scale: View | None = None
    """A dense row, as is the bias."""
    bias: View | None = None
    term: Term | None = None
    """If the emitter `maps_before_norms`, this is the input, and `Rows.input` holds nothing.

    Its views have one shape, whose last axis is the width. Along that they are adjacent or repeat.
    """
    total: View | None = None
    """Where the term goes too. It lies as the output does."""


class Lookup(NamedTuple):
    """points[o, c, i] is table[o, *indices[o, c, i], i]. Negative indices count from the end."""

    table: View
    """Dense [outer, *sizes, inner]."""
    indices: View
    """[outer, count, inner, len(sizes)]. It is dense, but for the axes along which it repeats."""
    points: View
    """Dense [outer, count, inner]."""
    form: Literal["rows", "tuples", "elements"]
    """The indices repeat along outer and inner, along inner, or along neither."""


class Convolution(NamedTuple):
    input: View
    """[images, channels, *sizes]"""
    filters: View
    """[outputs, channels / groups, *kernel], all numbers."""
    windows: Sequence[Window]
    """Padding may be negative."""
    groups: int

    @property
    def shape(self) -> tuple[Dim, ...]:
        """The result's."""
        return self.input.shape[0], self.filters.shape[0], *(w.output for w in self.windows)


class Positions(NamedTuple):
    """Output `i` lies at `(i * step + start) / divisor` of the input, or at its nearest end."""

    output: Dim
    step: Dim = 1
    start: Dim = 0
    divisor: Dim = 1


class Filter(NamedTuple):
    """A triangle or Keys' cubic, stretched along each axis by a fraction."""

    cubic_coefficient: float | None
    stretches: Mapping[int, tuple[Dim, Dim]]
    drops_outside: bool
    """Whether taps past the ends are left out, rather than repeating them."""


class Resizing(NamedTuple):
    input: View
    axes: Mapping[int, Positions]
    """Those that change, in a good order."""
    blends: bool
    """If not, the element at or below a position is taken."""
    filter: Filter | None
    """With none, the two nearest elements are blended."""
    is_cropped: bool
    """Whether positions may lie far outside the input, or run backwards."""
    result: Value


class Scoring(NamedTuple):
    """How the products of queries and keys become weights, in this order."""

    scale: float
    softcap: float = 0.0
    """If positive, scores are bent to stay within it."""
    keep: View | None = None
    """Where it is false, or true if inverted, the score is `fill`."""
    keep_is_inverted: bool = False
    fill: float = -math.inf
    bias: View | None = None
    sinks: View | None = None
    """For each head, the score of one more key, whose value is 0."""
    rule: Literal["PLAIN", "NAN_TO_ZERO", "HIDING"] = "HIDING"
    """With NAN_TO_ZERO, weights that are NaN count as 0. With HIDING, a bias of -inf hides even a
    NaN, and a query that sees nothing gives 0."""
    ends: View | None = None
    """int64: how many keys each batch item uses. Its last query then lies at the last of them."""
    start: Dim = 0
    """The first query's position among the keys; with `ends`, the least that it may be."""
    before: int = UNLIMITED
    """A query sees from so many keys below its position to `after` above it."""
    after: int = UNLIMITED


class Attention(NamedTuple):
    """Tensors are [batch, heads, tokens, size], and masks broadcast to the scores."""

    query: View
    key: View
    value: View
    output: View
    group: int
    """So many adjacent heads of the query share one of the key and the value."""
    scoring: Scoring


class Rotation(NamedTuple):
    """Turns pairs of a head's leading elements, one for each column of the dense tables."""

    cos: View
    sin: View
    rows: Dim
    pairs: Dim
    interleaved: bool


class Rotary(NamedTuple):
    """Token t of item b takes the row `b * batch_step + t * token_step + positions[b, t]`."""

    input: View
    """[batch, heads, tokens, size], as is the output."""
    output: View
    rotation: Rotation
    positions: View | None
    batch_step: Dim
    token_step: Dim


class Sliding(NamedTuple):
    """Caches that keep their capacity. A full one drops all but its last `window - 1` rows."""

    window: int
    caches: tuple[View, View]
    """They get what is left of the present ones, and at run time may lie on the past ones."""


class CacheStep(NamedTuple):
    """Each present cache gets the past one's rows that are in use, the new tokens, and zeros.

    Tensors are [batch, heads, tokens, size], and pairs are keys and values. Queries and new keys
    are rotated. Past and present caches, and all else that is written, are dense.

    At run time a present cache may have its past's address and shape. It then needs only the new
    tokens, and its spare rows may hold anything.
    """

    query: View
    rotated: View | None
    fresh: tuple[View, View]
    past: tuple[View, View] | None
    present: tuple[View, View]
    rotation: Rotation | None
    last_positions: View
    """int32, for each batch item."""
    positions: View | None
    ends: View
    """It gets `Scoring.ends`."""
    total: Dim
    """No batch item may be longer."""
    sliding: Sliding | None = None
    """With it, rows and `ends` count from the first token that the past caches still hold."""
