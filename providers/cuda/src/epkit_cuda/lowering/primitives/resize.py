"""Resizing, one axis at a time."""

from epkit_api.dims import ceil_divide
from epkit_api.lowering import (
    BYTES,
    FLOAT,
    Resizing,
    View,
    computed,
    dense,
)
from epkit_cuda.lowering.grids import thread_for_each
from epkit_cuda.lowering.launches import Launches
from epkit_cuda.lowering.source import Argument, instance


def resize(builder: Launches, resizing: Resizing) -> View:
    x, filter_ = resizing.input, resizing.filter
    if resizing.blends and x.dtype in BYTES:  # they must be rounded only once
        x = computed(builder, x.shape, x, FLOAT)
    for axis, (length, *line) in resizing.axes.items():
        order = builder.order(x)
        output = builder.new((*x.shape[:axis], length, *x.shape[axis + 1 :]), x.dtype, order)
        sizes = output.size, x.shape[axis], length, output.strides[axis]
        arguments: list[Argument] = [[dense(builder, x, order), output, *sizes, *line]]
        function = instance("resize_axis", x.dtype, resizing.blends)
        if filter_:
            (wide, narrow), cubic = filter_.stretches[axis], filter_.cubic_coefficient
            reach = ceil_divide((1 if cubic is None else 2) * wide, narrow)
            arguments.append([wide, narrow, reach, cubic or 0.0, filter_.drops_outside])
            function = instance("filter_axis", x.dtype, cubic is not None)
        builder.launch("resize", function, thread_for_each(output.size), *arguments)
        x = output
    return x
