"""Pad."""

from collections.abc import Sequence
from typing import TypeAlias

from epkit_api.dims import Dim, at_least, maximum, product
from epkit_api.graph import Node
from epkit_api.lowering.builder import Decline, Pending
from epkit_api.lowering.chains import computed
from epkit_api.lowering.copies import padded, reshaped, scalar
from epkit_api.lowering.emitter import Emitter
from epkit_api.lowering.integers import counted, integer
from epkit_api.lowering.operators import lowers
from epkit_api.lowering.operators.indexing import gathered
from epkit_api.ops.semantics.slicing import pad_amounts
from epkit_api.records import record
from epkit_api.toolkit.patterns import scalar_of
from epkit_api.toolkit.views import View

Amounts: TypeAlias = Sequence[tuple[Dim, Dim]]


@record
class ZeroPadded(Pending):
    """A convolution can take this as padding of its own."""

    nodes: tuple[Node, ...]
    source: View
    amounts: Amounts

    def emit(self, builder: Emitter) -> View:
        return padded(builder, self.source, self.amounts, scalar(builder, 0, self.source.dtype))


@lowers("Pad")
def pad(builder: Emitter, node: Node) -> None:
    mode, given, x = node.attributes["mode"], node.input(2), builder.view(node.reads[0])
    asked = [(builder.known(a), builder.known(b)) for a, b in pad_amounts(builder.site(node))]
    cuts = [(_cut(builder, before), _cut(builder, after)) for before, after in asked]
    amounts = [(a + c, b + d) for (a, b), (c, d) in zip(asked, cuts, strict=True)]
    kept = x
    for axis, (before, after) in enumerate(cuts):
        kept = kept.sliced(axis, before, x.shape[axis] - before - after)
    if mode != "constant":
        return builder.set(node.output, _continued(builder, kept, amounts, mode))
    if given and (given.dtype != x.dtype or product(builder.shape(given)) != 1):
        raise Decline("it pads only with one element of the input's type")
    is_cut_short = not builder.assumes(*(at_least(size, 0) for size in kept.shape))
    if not is_cut_short and (given is None or scalar_of(given) == 0):
        return builder.set(node.output, ZeroPadded((node,), kept, amounts))
    filler = reshaped(builder, builder.view(given), ()) if given else scalar(builder, 0, x.dtype)
    source, margins = (x, asked) if is_cut_short else (kept, amounts)
    return builder.set(node.output, padded(builder, source, margins, filler))


def _cut(builder: Emitter, amount: Dim) -> Dim:
    """How much an amount takes away."""
    if builder.assumes(at_least(amount, 0)):
        return 0
    return -amount if builder.assumes(at_least(0, amount)) else maximum(-amount, 0)


def _continued(builder: Emitter, x: View, amounts: Amounts, mode: str) -> View:
    repeats_once = [
        at_least(size, amount + (mode == "reflect"))
        for size, pair in zip(x.shape, amounts, strict=True)
        for amount in pair
        if amount != 0 and mode != "edge"
    ]
    if builder.assumes(*(at_least(size, 0) for size in x.shape), *repeats_once):
        return _bordered(builder, x, amounts, mode)
    for axis, (before, after) in enumerate(amounts):
        if (before, after) != (0, 0):
            x = gathered(builder, x, axis, _sources(builder, x.shape[axis], before, after, mode))
    return x


def _bordered(builder: Emitter, x: View, amounts: Amounts, mode: str) -> View:
    """Each axis's borders are copied from the result so far, so the corners come out right."""
    order = builder.order(x)
    shape = tuple(a + size + b for size, (a, b) in zip(x.shape, amounts, strict=True))
    regions = [builder.new(shape, x.dtype, order)]
    for axis in order:
        regions.append(regions[-1].sliced(axis, amounts[axis][0], x.shape[axis]))
    builder.copy(x, regions[-1])
    for axis, region in reversed(list(zip(order, regions, strict=False))):
        size, (before, after) = x.shape[axis], amounts[axis]
        end = before + size
        step, *sources = {
            "edge": (0, before, end - 1),
            "reflect": (-1, 2 * before, end - 2),
            "wrap": (1, size, before),
        }[mode]
        assert isinstance(step, int)
        for source, start, length in zip(sources, (0, end), (before, after), strict=True):
            if length != 0:
                border = region.sliced(axis, start, length)
                builder.copy(region.sliced(axis, source, length, step), border)
    return regions[0]


def _sources(builder: Emitter, size: Dim, before: Dim, after: Dim, mode: str) -> View:
    """The element that each place of a padded axis repeats."""
    f, places = builder.apply, counted(builder, before + size + after, -before)
    last = integer(builder, size - 1)
    if mode == "edge":
        term = f("Clip", places, integer(builder, 0), last)
    elif mode == "wrap":
        term = f("Mod", places, integer(builder, maximum(size, 1)))
    else:
        phase = f("Mod", places, integer(builder, maximum(2 * size - 2, 1)))
        term = f("Sub", last, f("Abs", f("Sub", phase, last)))
    return computed(builder, places.shape, term)
