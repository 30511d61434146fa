"""AffineGrid."""

from epkit_api.dims import Dim, maximum
from epkit_api.graph import Node
from epkit_api.lowering.chains import chained, computed
from epkit_api.lowering.copies import copied, dense, reshaped
from epkit_api.lowering.elements import FLOAT
from epkit_api.lowering.emitter import Emitter
from epkit_api.lowering.integers import counted, integer
from epkit_api.lowering.operators import lowers
from epkit_api.lowering.terms import Term
from epkit_api.toolkit.views import View


@lowers("AffineGrid")
def affine_grid(builder: Emitter, node: Node) -> None:
    """The coefficients are first repeated along a row, so that the grid has long rows to add."""
    f, dtype, shape = builder.apply, builder.float_type(node.output), builder.shape(node.output)
    theta, (batch, *sizes, rank) = builder.view(node.reads[0]), shape
    row = (batch, *[1] * (len(sizes) - 1), sizes[-1], rank)

    def coefficients(column: int) -> View:
        return reshaped(builder, theta.sliced(2, column, 1), (*row[:-2], 1, rank))

    def centers(axis: int) -> View:
        return _centers(builder, sizes[-axis], axis, bool(node.attributes["align_corners"]))

    start = f("Add", f("Mul", centers(1), coefficients(0)), coefficients(len(sizes)))
    term: Term = dense(builder, computed(builder, row, start))
    for column in range(1, len(sizes)):
        repeated = copied(builder, coefficients(column).broadcast_to(row))
        term = f("Add", f("Mul", centers(column + 1), repeated), term)
    output = builder.new(shape, dtype)
    builder.map(chained(builder, shape, term, dtype).term, output)
    builder.set(node.output, output)


def _centers(builder: Emitter, size: Dim, inner: int, aligns_corners: bool) -> View:
    """The pixels' coordinates along an axis that has `inner` others inside it."""
    f, extent = builder.apply, maximum(size - 1, 1) if aligns_corners else size
    doubled, length = counted(builder, size, 1 - size, 2, inner=inner), integer(builder, extent)
    ratio = f("Div", f("Cast", doubled, dtype=FLOAT), f("Cast", length, dtype=FLOAT))
    return computed(builder, doubled.shape, ratio)
