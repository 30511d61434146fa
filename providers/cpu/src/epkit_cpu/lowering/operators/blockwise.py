"""MatMulNBits and GatherBlockQuantized. Their weights stay as small in memory as they came."""

from dataclasses import replace

import numpy as np

from epkit_api import Node, Value
from epkit_api.dims import product
from epkit_api.graph import Constant
from epkit_api.graph.recipes import same_elements
from epkit_api.lowering import Decline, Product, dense, plus, reshaped, with_adjacent
from epkit_api.ops import MICROSOFT
from epkit_cpu.lowering.block_matrix import BlockMatrix, zeros_of
from epkit_cpu.lowering.block_product import BlockProduct, allows_integers
from epkit_cpu.lowering.emitter import CpuEmitter
from epkit_cpu.lowering.operators import lowers
from epkit_cpu.packing.blocks import paired_levels


@lowers("MatMulNBits", domain=MICROSOFT)
def matmul_n_bits(builder: CpuEmitter, node: Node) -> None:
    x, bias = node.reads[0], node.input(5)
    builder.float_type(x, bias)
    matrix, shape, depth = (
        _matrix_of_product(node),
        builder.shape(node.output),
        node.attributes["K"],
    )
    rows = product(shape[:-1])
    left = reshaped(builder, with_adjacent(builder, builder.view(x)), (rows, depth))
    in_integers = allows_integers(node, matrix.bits)
    launch = BlockProduct(builder, left, matrix.packed(builder), in_integers)
    result = Product((node,), shape, tuple(range(len(shape))), launch)
    builder.set(node.output, plus(builder, result, builder.view(bias)) if bias else result)


@lowers("GatherBlockQuantized", domain=MICROSOFT)
def gather_block_quantized(builder: CpuEmitter, node: Node) -> None:
    builder.float_type(node.output)
    table, shape = _matrix_of_table(node), builder.shape(node.output)
    indices, output = dense(builder, builder.view(node.reads[1])), builder.new(shape)
    builder.emit(
        "block_gather",
        matrix=(_tied_matrix(builder, node, table) or table).packed(builder),
        indices=indices,
        output=output,
        index_type=builder.element_type(indices.dtype),
        count=indices.size,
        depth=shape[-1],
    )
    builder.set(node.output, output)


def _matrix_of_product(node: Node) -> BlockMatrix:
    if node.input(4) is not None:
        raise Decline("its MatMulNBits takes no g_idx")
    return _matrix(node, _constant(node.inputs[1]), node.attributes["N"], node.attributes["bits"])


def _matrix_of_table(node: Node) -> BlockMatrix:
    """Each row of the table is a column of the matrix."""
    attributes, data = node.attributes, _constant(node.inputs[0])
    axes = [attributes[name] % 2 for name in ("gather_axis", "quantize_axis")]
    if len(data.shape) != 2 or axes != [0, 1] or data.dtype.name not in ("uint8", "int4", "uint4"):
        raise Decline("it gathers only rows of a matrix that is quantized along them")
    is_bytes = data.dtype == np.uint8
    matrix = _matrix(node, data, data.shape[0], attributes["bits"] if is_bytes else 4)
    width = data.shape[1] * (8 // matrix.bits if is_bytes else 1)
    if width != matrix.blocks * matrix.block:
        raise Decline("the table's rows must be whole blocks")
    if is_bytes:
        return matrix
    # Signed levels become unsigned ones, 8 higher. Without zero points, these types have 0.
    lift = 8 if data.dtype.name == "int4" else 0
    pairs = (matrix.columns, width // 2)
    levels = Constant.derived(np.dtype(np.uint8), pairs, paired_levels, data, lift)
    given = matrix.zeros and _constant(node.input(3))
    zeros = zeros_of(given, (matrix.columns, matrix.blocks), 4, lift) if given or not lift else None
    return replace(matrix, levels=levels, zeros=zeros)


def _matrix(node: Node, levels: Constant, columns: int, bits: int) -> BlockMatrix:
    """Both operators have their scales at input 2, and their zero points at 3."""
    block, scales = node.attributes["block_size"], _constant(node.inputs[2])
    zeros = None if node.input(3) is None else _constant(node.input(3))
    if not levels.size or block * bits % 32:
        raise Decline("its blocks must be whole 32-bit words")
    blocks = scales.size // columns
    return BlockMatrix(
        columns=columns,
        blocks=blocks,
        block=block,
        bits=bits,
        levels=levels,
        scales=scales,
        zeros=zeros and zeros_of(zeros, (columns, blocks), bits),
    )


def _tied_matrix(builder: CpuEmitter, node: Node, table: BlockMatrix) -> BlockMatrix | None:
    """A product's matrix that holds the same table: language models use one at both ends."""

    def form(user: Node) -> list[object]:
        parameters = [v.constant and v.constant.key for v in user.inputs[2:5] if v is not None]
        return [user.attributes["block_size"], user.attributes["bits"], *parameters]

    for other in builder.graph.nodes:
        if (other.domain, other.op_type) != (MICROSOFT, "MatMulNBits") or form(other) != form(node):
            continue
        matrix = _matrix_of_product(other)
        is_alike = matrix.columns == table.columns and node.reads[0].dtype == np.uint8
        if is_alike and same_elements(matrix.levels, table.levels):
            return matrix
    return None


def _constant(value: Value | None) -> Constant:
    if value is None or value.constant is None:
        raise Decline("its blocks, scales and zero points must be constant")
    return value.constant
