"""onnxruntime's own tools give the second argument's model 4-bit weights, or fuse it in float16."""

import sys

import numpy as np
import onnx
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.optimizer import optimize_model
from results import save


def as_bytes(model):
    return np.frombuffer(model.SerializeToString(), np.uint8)


quantizer = MatMulNBitsQuantizer(onnx.load(sys.argv[2]), block_size=32)
quantizer.process()
fused = optimize_model(sys.argv[2], "bert", opt_level=0)
fused.convert_float_to_float16()
save(
    four_bits=as_bytes(quantizer.model.model),
    halves=as_bytes(fused.model),
    operators=[node.op_type for node in (*quantizer.model.nodes(), *fused.nodes())],
)
