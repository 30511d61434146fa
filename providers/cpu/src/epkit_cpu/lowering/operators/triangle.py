"""Trilu."""

from epkit_api import Node
from epkit_api.dims import maximum, minimum, product
from epkit_api.lowering import dense
from epkit_cpu.lowering.emitter import CpuEmitter
from epkit_cpu.lowering.operators import lowers


@lowers("Trilu")
def triangle(builder: CpuEmitter, node: Node) -> None:
    shape, dtype = builder.shape(node.output), builder.dtype(node.output)
    (diagonal,) = builder.site(node).dims(1) if node.input(1) else (0,)
    *batch, rows, columns = shape
    output = builder.new(shape, dtype)
    builder.emit(
        "triangle",
        input=dense(builder, builder.view(node.reads[0])),
        output=output,
        element_size=dtype.itemsize,
        matrices=product(batch),
        rows=rows,
        columns=columns,
        diagonal=minimum(maximum(builder.known(diagonal), -rows), columns),
        is_upper=int(bool(node.attributes["upper"])),
    )
    builder.set(node.output, output)
