"""MatMul, Gemm and Microsoft's FusedMatMul."""

from epkit_api.graph import Node
from epkit_api.lowering.emitter import Emitter
from epkit_api.lowering.finishing import plus, scaled
from epkit_api.lowering.matrices import multiplied, turned
from epkit_api.lowering.operators import lowers
from epkit_api.ops.contrib import MICROSOFT
from epkit_api.toolkit.views import View


@lowers("Gemm", "MatMul")
@lowers("FusedMatMul", "TransposeMatMul", domain=MICROSOFT)
def matmul(builder: Emitter, node: Node) -> None:
    builder.real_type(*node.reads)
    a, b, get = _operand(builder, node, 0), _operand(builder, node, 1), node.attributes.get
    product = multiplied(builder, a, b, builder.shape(node.output))
    result = scaled(builder, product, float(get("alpha", 1)))
    if (addend := node.input(2)) and get("beta"):
        result = plus(builder, result, builder.view(addend), float(node.attributes["beta"]))
    builder.set(node.output, result)


def _operand(builder: Emitter, node: Node, index: int) -> View:
    x, letter = builder.view(node.reads[index]), "AB"[index]
    if node.attributes.get(f"transBatch{letter}") and x.rank > 2:
        x = x.transposed((*range(1, x.rank - 1), 0, x.rank - 1))
    return turned(x) if node.attributes.get(f"trans{letter}") else x
