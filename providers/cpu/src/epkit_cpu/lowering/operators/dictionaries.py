"""The operators that go between maps and tensors."""

from epkit_api import Node
from epkit_api.dims import product
from epkit_api.lowering import Decline, View, reshaped
from epkit_api.ops.ml import DOMAIN
from epkit_api.ops.ml.features import read_vocabulary
from epkit_api.ops.ml.scores import class_labels
from epkit_cpu.lowering.emitter import CpuEmitter
from epkit_cpu.lowering.operators import lowers


@lowers("ZipMap", domain=DOMAIN)
def zip_map(builder: CpuEmitter, node: Node) -> None:
    x = builder.view(node.reads[0])
    rows = reshaped(builder, x, (product(x.shape[:-1]), x.shape[-1]))
    builder.set(node.output, builder.emit_conversion("zip_map", rows, *class_labels(node).tolist()))


@lowers("DictVectorizer", domain=DOMAIN)
def vectorize_map(builder: CpuEmitter, node: Node) -> None:
    keys, dtype = read_vocabulary(node).tolist(), builder.dtype(node.output)
    if len(set(keys)) < len(keys):
        raise Decline("its vocabulary holds a word twice")
    row = builder.emit_conversion(
        "vectorize_map", builder.operand(node.reads[0]), dtype.name, *keys
    )
    builder.set(node.output, View.dense(row, dtype, (1, len(keys))))
