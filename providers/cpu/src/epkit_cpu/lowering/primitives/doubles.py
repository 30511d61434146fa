"""Matrix products of float64."""

from epkit_api.dims import Shape, product
from epkit_api.lowering import DOUBLE, View, as_constant, reshaped, with_adjacent
from epkit_cpu.lowering.emitter import CpuEmitter


def matmul(builder: CpuEmitter, a: View, b: View, shape: Shape) -> View:
    (*batch, rows, columns), depth = shape, a.shape[-1]
    output, matrices = builder.new(shape, DOUBLE), product(batch)
    left, right = (
        reshaped(builder, x.broadcast_to((*batch, *x.shape[-2:])), (matrices, *x.shape[-2:]))
        for x in (a, with_adjacent(builder, b) if as_constant(b) else b)
    )
    builder.emit(
        "double_matmul",
        2 * output.size * depth,
        left={"data": left, "strides": left.strides},
        right={"data": right, "strides": right.strides},
        output=output,
        matrices=matrices,
        rows=rows,
        depth=depth,
        columns=columns,
    )
    return output
