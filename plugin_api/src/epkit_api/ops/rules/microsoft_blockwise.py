"""Products with, and lookups in, weights that are quantized in blocks."""

from epkit_api.dims import Dim, Shape, at_least, ceil_divide, minimum
from epkit_api.graph import Node
from epkit_api.ops import work
from epkit_api.ops.checks.expectations import (
    batched_shape,
    divide_evenly,
    expect_elements,
    expect_one_of,
    expect_shape,
    positive_attribute,
)
from epkit_api.ops.contrib import FLOATS, define_contrib
from epkit_api.ops.site import NotKnown, Site

_SMALL_FLOATS = "float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz float4e2m1"


def _n_bits_work(node: Node) -> work.Work:
    allows_bytes = node.attributes.get("accuracy_level") == 4
    return (work.in_bytes(work.matrix_product) if allows_bytes else work.matrix_product)(node)


@define_contrib(
    "MatMulNBits",
    inputs="A B:uint8 scales zero_points?:Z g_idx?:int32 bias?",
    types={"Z": f"uint8 {FLOATS}"},
    required={"K": int, "N": int, "block_size": int},
    defaults={"accuracy_level": 0, "bits": 4},
    supported={"bits": [2, 4, 8], "weight_prepacked": [0]},
    work=_n_bits_work,
)
def matmul_n_bits(site: Site) -> Shape:
    """A `B` with an axis of size 0 is a matrix of zeros, and then its scales go unchecked."""
    inner, columns, bits = (site.attributes[name] for name in ("K", "N", "bits"))
    result = _product(site, inner, columns)
    expect_shape(site, 5, (columns,), "a value for each of N columns")
    block = positive_attribute(site, "block_size")
    blocks = ceil_divide(inner, block)
    packed = (columns, blocks, divide_evenly(site, block * bits, 8, "the bits of a block"))
    shape = site.shape(1, 3)
    for size, wanted in zip(shape, packed, strict=True):
        message = "B must have shape {} (N, blocks, bytes of a block), but has {}"
        expect_one_of(site, size, (wanted, 0), message, packed, shape)
    is_given = minimum(shape[0] * shape[1] * shape[2], 1)
    counts = {2: (columns * blocks,), 4: (inner, blocks * block)}
    if site.has(3):
        per_column = ceil_divide(blocks * bits, 8) if _is_bytes(site, 3) else blocks
        counts[3] = (columns * per_column,)
    for index, choices in counts.items():
        expect_elements(site, index, *dict.fromkeys([*choices, choices[0] * is_given]))
    return result


@define_contrib(
    "MatMulBnb4",
    inputs="A B:uint8 absmax",
    required={"K": int, "N": int, "block_size": int, "quant_type": int},
    optional={"training_mode": int},  # it concerns only gradients
    defaults={"transB": 1},
    supported={"quant_type": [0, 1]},
    work=work.matrix_product,
)
def matmul_bnb4(site: Site) -> Shape:
    k, n = site.attributes["K"], site.attributes["N"]
    expect_elements(site, 1, ceil_divide(k * n, 2))
    expect_elements(site, 2, ceil_divide(k * n, positive_attribute(site, "block_size")))
    return _product(site, k, n) if site.attributes["transB"] else _product(site, n, k)


@define_contrib(
    "GatherBlockQuantized",
    inputs="data:Q indices:I scales zero_points?:Q",
    types={"Q": f"uint8 int4 uint4 {_SMALL_FLOATS}", "I": "int32 int64"},
    defaults={"bits": 4, "block_size": 128, "gather_axis": 0, "quantize_axis": 1},
    supported={"bits": [2, 4, 8]},
    work=work.picking,
)
def gather_block_quantized(site: Site) -> Shape:
    attributes, stored = site.attributes, site.shape(0)
    gathered = site.axis(attributes["gather_axis"], len(stored))
    quantized = site.axis(attributes["quantize_axis"], len(stored))
    per_byte = 8 // attributes["bits"] if _is_bytes(site, 0) else 1
    if per_byte > 1 and gathered == len(stored) - 1:
        site.fail("it cannot gather along the last axis, which is packed")
    shape = (*stored[:-1], stored[-1] * per_byte)
    is_float = str(site.value(0).dtype).startswith("float")
    blocks: Dim = 1
    if attributes["block_size"] or not is_float:
        blocks = ceil_divide(shape[quantized], positive_attribute(site, "block_size"))
    scales = (*shape[:quantized], blocks, *shape[quantized + 1 :])
    if is_float:
        if site.has(3):
            site.fail("data of a float type has no zero points")
        site.same(site.shape(2, len(shape))[quantized], blocks, "the numbers of scales and blocks")
        site.broadcast_to(site.shape(2), scales, "the scales")
    else:
        expect_shape(site, 2, scales, "a scale for each block")
        packed = (*scales[:-1], ceil_divide(scales[-1], per_byte))
        expect_shape(site, 3, packed, "a zero point for each block, packed as the data is")
    return *shape[:gathered], *site.shape(1), *shape[gathered + 1 :]


def _product(site: Site, inner: int, columns: int) -> Shape:
    site.require(at_least(min(inner, columns), 0), "K and N must not be negative")
    shape = batched_shape(site, 0, 1)
    site.same(shape[-1], inner, "the input's last axis and the weights' depth")
    return *shape[:-1], columns


def _is_bytes(site: Site, index: int) -> bool:
    dtype = site.value(index).dtype
    if dtype is None:
        raise NotKnown
    return dtype.name == "uint8"
