"""MatMulBnb4. Each run decodes the weights into the arena, so they stay small between runs."""

import math

from epkit_api import Node, Value
from epkit_api.dims import ceil_divide
from epkit_api.graph import TensorType
from epkit_api.ops.contrib import MICROSOFT
from epkit_api.toolkit.views import View
from epkit_cpu.lowering.builder import FLOAT, Builder
from epkit_cpu.lowering.copies import dense, reshaped
from epkit_cpu.lowering.operators.matmul import matrix_product
from epkit_cpu.lowering.packing import packed
from epkit_cpu.lowering.registry import Decline, lowers
from epkit_cpu.reference.operators.microsoft_blockwise import bnb4_pairs


@lowers("MatMulBnb4", domain=MICROSOFT)
def matmul_bnb4(builder: Builder, node: Node) -> None:
    (x, codes, peaks), attributes = node.reads, node.attributes
    builder.require_floats(x, peaks)
    stored, block = (attributes["N"], attributes["K"]), attributes["block_size"]
    if block % 2 or len(builder.shape(x)) < 2:
        raise Decline
    count = math.prod(stored)
    size = ceil_divide(count, 2)
    floats = builder.new((2 * size,))
    builder.emit(
        "decode_pairs",
        codes=dense(builder, builder.view(codes)),
        pairs=View.of(bnb4_pairs(attributes["quant_type"])),
        peaks=dense(builder, builder.view(peaks)),
        output=floats,
        bytes=size,
        block_bytes=block // 2,
    )
    weights = Value("weights", TensorType(FLOAT, stored))
    builder.set(weights, reshaped(builder, floats.sliced(0, 0, count), stored))
    order = (1, 0) if attributes["transB"] else (0, 1)
    right = packed(builder, weights, lambda view: view.transposed(order), order)
    shape = builder.shape(node.output)
    builder.set(node.output, matrix_product(builder, node, builder.view(x), right, shape))
