"""The quantized nodes that have no form in which the library is right."""

import math

import ml_dtypes
import numpy as np

from epkit_api import Graph, Node
from epkit_api.toolkit.quantized import codes_behind, is_dequantizer
from epkit_qnn.quantized.encodings import is_second_encoding
from epkit_qnn.quantized.product import Product, has_one_scale, is_symmetric


def why_unfit(node: Node, graph: Graph) -> str | None:
    if is_dequantizer(node):
        return _why_unfit_dequantizer(node, graph)
    source = codes_behind(graph, node.input(0)) if node.is_a("HardSwish") else None
    if source and source.codes.dtype == np.int16:
        return "QNN miscomputes this on signed 16-bit codes"
    product = Product.of(node, graph)
    return _why_unfit_product(product) if product else None


def _why_unfit_dequantizer(node: Node, graph: Graph) -> str | None:
    if is_second_encoding(node, graph):
        return "QNN keeps only one scale and zero point for a tensor of codes"
    # With several scales, the library gets the codes only as a product's weights.
    return _why_unfit_codes(node) if has_one_scale(node) else None


def _why_unfit_product(product: Product) -> str | None:
    scales, data_scale = product.scales, product.data_scale
    if scales is None or data_scale is None or data_scale.size > 1 or not product.shape:
        return "QNN needs constant scales, and only one for the first input"
    if reason := _why_unfit_blocks(product) if product.block_size else _why_unfit_scales(product):
        return reason
    if product.node.input(2) and product.bias_codes is None:
        return "QNN needs a constant bias for each channel, which fits in its 32-bit sums"
    return None


def _why_unfit_blocks(product: Product) -> str | None:
    axis, stacks = product.scale_axis, (product.node.output.static_shape or ())[:-2]
    if axis != product.summed_axis or product.shape[axis] % product.block_size:
        return "QNN miscomputes weights in blocks, unless whole and along the summed axis"
    if product.node.is_a("ConvTranspose"):
        return "QNN has no transposed convolution by weights in blocks"
    if not is_symmetric(product.weights):
        return "QNN ignores the zero points of weights in blocks"
    if product.node.is_a("MatMul") and math.prod(stacks) > 1 and not product.is_low_power:
        return "QNN cannot compile a stack of products by weights in blocks"
    return None


def _why_unfit_scales(product: Product) -> str | None:
    assert product.scales is not None
    is_interleaved = product.node.is_a("ConvTranspose") and product.node.attributes["group"] > 1
    if product.scales.size > 1 and (product.scale_axis != product.channel_axis or is_interleaved):
        return "QNN miscomputes weights whose scales are not those of the output's channels"
    if product.scales.min() <= 0:
        return "QNN miscomputes weights whose scales are not positive"
    return _why_unfit_codes(product.weights)


def _why_unfit_codes(dequantizer: Node) -> str | None:
    dtype = dequantizer.reads[0].dtype
    if dtype == ml_dtypes.uint4 or (dtype == ml_dtypes.int4 and not is_symmetric(dequantizer)):
        return "QNN miscomputes 4-bit codes, unless signed and with no offset"
    return None
