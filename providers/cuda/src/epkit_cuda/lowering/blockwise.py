"""Products with, and lookups in, weights that are quantized in blocks."""

from epkit_api import Node
from epkit_api.dims import Dim, is_positive, product, static
from epkit_api.lowering import UINT8, Decline, Lowering, OperatorTable, View, dense, plus, reshaped
from epkit_api.ops import MICROSOFT
from epkit_cuda.lowering.grids import WARP, thread_for_each
from epkit_cuda.lowering.launches import Launches
from epkit_cuda.lowering.primitives.products import multiply_into
from epkit_cuda.lowering.source import Argument, instance

lowers = OperatorTable[Lowering]()

_FEW_ROWS = 8


def _matrix(builder: Launches, node: Node, codes: View, width: Dim, blocks: Dim) -> Argument:
    """A kernel's Quantized. Both operators have the scales and zero points as inputs 2 and 3."""
    zeros = dense(builder, builder.view(given)) if (given := node.input(3)) else None
    is_packed = zeros is not None and zeros.dtype == UINT8
    builder.float_type(node.output, node.input(2), None if is_packed else node.input(3))
    return {
        "codes": builder.aligned(codes),
        "scales": dense(builder, builder.view(node.reads[2])),
        "packed_zeros" if is_packed else "zeros": zeros,
        "rows": codes.shape[0],
        "width": width,
        "row_bytes": product(codes.shape[1:]),
        "blocks": blocks,
    }


@lowers("MatMulNBits", domain=MICROSOFT)
def matmul_n_bits(builder: Launches, node: Node) -> None:
    x, codes = (builder.view(value) for value in node.reads[:2])
    if node.input(4) or 0 in (static(codes.shape) or (0,)):
        raise Decline("its MatMulNBits needs weights of a fixed shape, and takes no g_idx")
    depth, columns, bits, block = (node.attributes[n] for n in ("K", "N", "bits", "block_size"))
    matrix, form = _matrix(builder, node, codes, depth, codes.shape[1]), (x.dtype, bits, block)
    rows, per_word = product(x.shape[:-1]), 32 // bits
    x = builder.aligned(reshaped(builder, x, (rows, depth)))
    output = builder.new((rows, columns), x.dtype)

    many = is_positive(rows - (0 if depth % per_word or block % per_word else _FEW_ROWS))
    grid = thread_for_each(columns * WARP).only_if(is_positive(rows) - many)
    builder.launch("blockwise", instance("multiply_vectors", *form), grid, matrix, x, output, rows)

    weights = builder.new((columns, depth), x.dtype)
    weights.buffer.size *= many
    grid = thread_for_each(weights.size).only_if(many)
    builder.launch("blockwise", instance("dequantize", *form), grid, matrix, weights)
    multiply_into(builder, x, weights.transposed((1, 0)), output, many)

    result, bias = reshaped(builder, output, builder.shape(node.output)), node.input(5)
    builder.set(node.output, plus(builder, result, builder.view(bias)) if bias else result)


@lowers("GatherBlockQuantized", domain=MICROSOFT)
def gather_block_quantized(builder: Launches, node: Node) -> None:
    codes, indices, scales = (builder.view(value) for value in node.reads[:3])
    attributes = node.attributes
    axes = [attributes[name] % codes.rank for name in ("gather_axis", "quantize_axis")]
    if codes.dtype != UINT8 or codes.rank != 2 or axes != [0, 1]:
        raise Decline("it gathers only rows of a uint8 matrix that is quantized along them")
    output = builder.new(builder.shape(node.output), scales.dtype)
    form = output.dtype, attributes["bits"], attributes["block_size"], indices.dtype
    builder.launch(
        "blockwise",
        instance("gather_quantized", *form),
        thread_for_each(output.size),
        _matrix(builder, node, codes, output.shape[-1], scales.shape[1]),
        dense(builder, indices),
        output,
        output.size,
    )
    builder.set(node.output, output)
