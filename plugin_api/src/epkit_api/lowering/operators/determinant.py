"""Det of small matrices, by expansion along a row."""

from collections.abc import Sequence

from epkit_api.graph import Node
from epkit_api.lowering.builder import Decline
from epkit_api.lowering.chains import chained
from epkit_api.lowering.copies import reshaped
from epkit_api.lowering.elements import DOUBLE
from epkit_api.lowering.emitter import Emitter
from epkit_api.lowering.operators import lowers
from epkit_api.lowering.terms import Term


@lowers("Det")
def determinant(builder: Emitter, node: Node) -> None:
    f, x, shape = builder.apply, builder.view(node.reads[0]), builder.shape(node.output)
    size, dtype = x.shape[-1], builder.real_type(node.output)
    if DOUBLE not in builder.reals or not isinstance(size, int) or not 0 < size <= 3:
        raise Decline("it has determinants only up to 3 by 3, and needs float64 as terms cancel")

    def element(row: int, column: int) -> Term:
        corner = x.sliced(x.rank - 2, row, 1).sliced(x.rank - 1, column, 1)
        return f("Cast", reshaped(builder, corner, shape), dtype=DOUBLE)

    def minor(columns: Sequence[int]) -> Term:
        """Of the last rows."""
        total: Term | None = None
        for column in reversed(columns):  # which alternates the signs
            others, term = [c for c in columns if c != column], element(size - len(columns), column)
            term = f("Mul", term, minor(others)) if others else term
            total = term if total is None else f("Sub", term, total)
        assert total is not None
        return total

    builder.set(node.output, chained(builder, shape, minor(range(size)), dtype))
