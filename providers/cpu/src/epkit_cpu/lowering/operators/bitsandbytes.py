"""MatMulBnb4. Each run decodes the weights into the arena, so they stay small between runs."""

import math

from epkit_api import Node
from epkit_api.dims import ceil_divide
from epkit_api.lowering import Decline, dense, multiplied, reshaped, turned
from epkit_api.ops import MICROSOFT
from epkit_api.toolkit.views import View
from epkit_cpu.lowering.emitter import CpuEmitter
from epkit_cpu.lowering.operators import lowers
from epkit_cpu.reference.operators.microsoft_blockwise import bnb4_pairs


@lowers("MatMulBnb4", domain=MICROSOFT)
def matmul_bnb4(builder: CpuEmitter, node: Node) -> None:
    (x, codes, peaks), attributes = node.reads, node.attributes
    builder.float_type(x, peaks)
    stored, block = (attributes["N"], attributes["K"]), attributes["block_size"]
    if block % 2 or len(builder.shape(x)) < 2:
        raise Decline("its MatMulBnb4 needs a matrix, and blocks of an even size")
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
    weights = reshaped(builder, floats.sliced(0, 0, count), stored)
    right, shape = turned(weights) if attributes["transB"] else weights, builder.shape(node.output)
    builder.set(node.output, multiplied(builder, builder.view(x), right, shape))
