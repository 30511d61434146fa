"""Convolutions in which each channel has one filter of its own. cuDNN is slow at the wide ones."""

from epkit_api.dims import at_least, ceil_divide
from epkit_api.lowering import (
    FLOAT,
    FLOATS,
    NO_AXIS,
    Convolution,
    Decline,
    Epilogue,
    Product,
    Term,
    View,
    dense,
)
from epkit_api.toolkit.views import Order, channels_last
from epkit_cuda.lowering.epilogues import Finisher
from epkit_cuda.lowering.grids import one_thread_each
from epkit_cuda.lowering.launches import Launches
from epkit_cuda.lowering.source import fixed, form, instance
from epkit_cuda.lowering.terms import common_power_of_two, formula

_RUN = 7
_MOST_TAPS, _WIDEST, _LONGEST_STEP = 81, 31, 2  # its loops are unrolled, into registers
_LONGEST_SIDE = 2**30  # its coordinates are ints


def depthwise(builder: Launches, conv: Convolution) -> Product | None:
    """None if the kernel does not serve it well."""
    x, filters, windows, groups = conv
    if x.dtype not in FLOATS or len(windows) > 2 or groups % 2 or filters.shape[:2] != (groups, 1):
        return None
    rows, columns = [NO_AXIS, *windows][-2:]
    if rows.kernel * columns.kernel > _MOST_TAPS or columns.kernel > _WIDEST:
        return None
    if any(w.stride > _LONGEST_STEP or w.dilation > 1 for w in windows):
        return None
    sides = [side for w in windows for side in (w.size, w.output, w.before, -w.before)]
    if not builder.assumes(*(at_least(_LONGEST_SIDE, side) for side in sides)):
        return None
    launch = _Depthwise(builder, conv)
    return Product(builder.nodes, conv.shape, channels_last(x.rank), launch, x.dtype)


class _Depthwise(Finisher):
    def __init__(self, builder: Launches, conv: Convolution) -> None:
        self._builder, self._conv = builder, conv

    def takes(self, product: Product) -> bool:
        try:
            self._activation(product)
        except Decline:
            return False
        return True

    def __call__(self, output: View, epilogue: Epilogue) -> None:
        builder, (x, filters, windows, channels) = self._builder, self._conv
        rows, columns = [NO_AXIS, *windows][-2:]
        order, bias, residual = channels_last(x.rank), epilogue.bias, epilogue.residual
        fields = {
            "input": self._in_pairs(x, order),
            "filters": self._in_pairs(filters, (*range(1, x.rank), 0)),
            "scale": epilogue.scale,
            "bias": bias and self._in_pairs(bias),
            "residual": residual and self._in_pairs(residual, order),
            "output": output,
            "images": x.shape[0],
            "height": fixed(rows.size),
            "width": fixed(columns.size),
            "pad_above": fixed(rows.before),
            "pad_left": fixed(columns.before),
            "rows": fixed(rows.output),
            "columns": fixed(columns.output),
        }
        layout = form(
            "DepthwiseForm",
            channels=channels,
            filter_height=rows.kernel,
            filter_width=columns.kernel,
            row_step=rows.stride,
            column_step=columns.stride,
            run=_RUN,
        )
        function = instance("convolve_depthwise", x.dtype, bias.dtype if bias else FLOAT, layout)
        runs = x.shape[0] * rows.output * ceil_divide(columns.output, _RUN)
        total, term = self._activation(epilogue)
        activate = formula(builder, term, [total], x.dtype)
        grid = one_thread_each(runs * (channels // 2))
        builder.launch("depthwise", function, grid, fields, activate, early=True)

    def _activation(self, epilogue: Epilogue | Product) -> tuple[View, Term]:
        """A view that stands for a sum, and the term of it."""
        total, activation = self._builder.new((), FLOAT), epilogue.activation
        if activation is None:
            return total, total
        return total, self._builder.apply(activation.function, total, *activation.parameters)

    def _in_pairs(self, view: View, order: Order | None = None) -> View:
        is_even = common_power_of_two([view.offset], 2) == 2
        return dense(self._builder, view, order) if is_even else self._builder.aligned(view, order)
