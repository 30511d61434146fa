"""Pad."""

from collections.abc import Sequence

import numpy as np

from epkit_api import Node
from epkit_api.dims import Dim, at_least, product
from epkit_api.ops.semantics.slicing import pad_amounts
from epkit_api.records import record
from epkit_api.toolkit.patterns import scalar_of
from epkit_api.toolkit.views import View
from epkit_cpu.lowering.builder import Builder, Pending
from epkit_cpu.lowering.copies import copy, padded, reshaped
from epkit_cpu.lowering.registry import Decline, lowers

_REPEATING = ("reflect", "wrap")


@record
class ZeroPadded(Pending):
    """A convolution can take this as padding of its own."""

    nodes: tuple[Node, ...]
    source: View
    amounts: Sequence[tuple[Dim, Dim]]
    zero: View

    def emit(self, builder: Builder) -> View:
        return padded(builder, self.source, self.amounts, self.zero, builder.order(self.source))


@lowers("Pad")
def pad(builder: Builder, node: Node) -> None:
    mode, given, dtype = node.attributes["mode"], node.input(2), builder.dtype(node.output)
    asked = pad_amounts(builder.site(node))
    cuts = [(_cut(builder, before), _cut(builder, after)) for before, after in asked]
    amounts = [(a + c, b + d) for (a, b), (c, d) in zip(asked, cuts, strict=True)]
    sizes = [n - a - b for n, (a, b) in zip(builder.shape(node.reads[0]), cuts, strict=True)]
    for size, pair in zip(sizes, amounts, strict=True):
        # More than one reflection or wrap is the plain path's.
        limits = [0, *(a + (mode == "reflect") for a in pair if a != 0 and mode in _REPEATING)]
        if not all(builder.facts.assume(at_least(size, limit)) for limit in limits):
            raise Decline
    if given is not None and (builder.dtype(given) != dtype or product(builder.shape(given)) != 1):
        raise Decline
    x = builder.view(node.reads[0])
    for axis, size in enumerate(sizes):
        x = x.sliced(axis, cuts[axis][0], size)
    if mode != "constant":
        builder.set(node.output, _continued(builder, x, amounts, mode))
        return
    filler = reshaped(builder, builder.view(given), ()) if given else View.of(np.zeros((), dtype))
    if given is None or scalar_of(given) == 0:
        builder.set(node.output, ZeroPadded((node,), x, amounts, filler))
    else:
        builder.set(node.output, padded(builder, x, amounts, filler, builder.order(x)))


def _cut(builder: Builder, amount: Dim) -> Dim:
    """How much an amount takes away."""
    if builder.facts.assume(at_least(amount, 0)):
        return 0
    if builder.facts.assume(at_least(0, amount)):
        return -amount
    raise Decline


def _continued(builder: Builder, x: View, amounts: Sequence[tuple[Dim, Dim]], mode: str) -> View:
    """Each axis's borders are copied from the result so far, so the corners come out right."""
    order = builder.order(x)
    shape = tuple(a + size + b for size, (a, b) in zip(x.shape, amounts, strict=True))
    regions = [builder.new(shape, x.dtype, order)]
    for axis in order:
        regions.append(regions[-1].sliced(axis, amounts[axis][0], x.shape[axis]))
    copy(builder, x, regions[-1])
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
                copy(builder, region.sliced(axis, source, length, step), border)
    return regions[0]
