"""Softmax and norms, as reductions and maps."""

from epkit_api.dims import Dim
from epkit_api.lowering.chains import chained, computed
from epkit_api.lowering.elements import FLOAT
from epkit_api.lowering.emitter import Emitter
from epkit_api.lowering.lines import reduced
from epkit_api.lowering.primitives import Norm, Rows
from epkit_api.lowering.terms import Term
from epkit_api.toolkit.views import View


def softmax(builder: Emitter, rows: Rows, *, logarithm: bool) -> None:
    f, x = builder.apply, _flat(rows.input, rows.rows, rows.width)
    below = f("Sub", x, reduced(builder, x, [1], "max"))
    powers = computed(builder, x.shape, f("Exp", below))
    total = reduced(builder, powers, [1], "sum")
    _store(
        builder, rows, f("Sub", below, f("Log", total)) if logarithm else f("Div", powers, total)
    )


def norm(builder: Emitter, rows: Rows, norm: Norm) -> None:
    f, x = builder.apply, _flat(rows.input, rows.rows, rows.width)
    centred = f("Sub", x, reduced(builder, x, [1], "mean", FLOAT)) if norm.centre else x
    variance = reduced(builder, computed(builder, x.shape, f("Square", centred)), [1], "mean")
    term = f("Div", centred, f("Sqrt", f("Add", variance, norm.epsilon)))
    for function, row in (("Mul", norm.scale), ("Add", norm.bias)):
        term = f(function, term, _flat(row, 1, rows.width)) if row else term
    _store(builder, rows, term)


def _flat(view: View, rows: Dim, width: Dim) -> View:
    return View(view.buffer, view.dtype, (rows, width), (width, 1), view.offset)


def _store(builder: Emitter, rows: Rows, term: Term) -> None:
    output = _flat(rows.output, rows.rows, rows.width)
    builder.map(chained(builder, output.shape, term, output.dtype).term, output)
