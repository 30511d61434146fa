"""The operators of ai.onnx.ml that select and scale features."""

import math

import numpy as np

from epkit_api import Array, Node, Value
from epkit_api.dims import Dim, at_least, product
from epkit_api.graph import DType
from epkit_api.lowering import (
    DOUBLE,
    FLOAT,
    Decline,
    Operands,
    Term,
    View,
    computed,
    dense,
    dtype_of,
    lowerings_of,
    reshaped,
    scalar,
)
from epkit_api.ops.ml import DOMAIN
from epkit_api.ops.ml.features import NORMS, read_imputed_values
from epkit_api.ops.semantics.tables import choice, table
from epkit_cpu.lowering.emitter import CpuEmitter
from epkit_cpu.lowering.operators import lowers
from epkit_cpu.lowering.stand_ins import stand_in


@lowers("ArrayFeatureExtractor", domain=DOMAIN)
def extract(builder: CpuEmitter, node: Node) -> None:
    x, given = builder.view(node.reads[0]), node.reads[1]
    numbers = given.constant.read().ravel().tolist() if given.constant else []
    is_span = numbers and numbers == [*range(max(numbers[0], 0), numbers[0] + len(numbers))]
    if is_span and builder.assumes(at_least(x.shape[-1], numbers[-1] + 1)):
        span = x.sliced(x.rank - 1, numbers[0], len(numbers))
        return builder.set(node.output, reshaped(builder, span, builder.shape(node.output)))
    (gather,) = lowerings_of("", "Gather", ())
    return gather(builder, stand_in(node, "Gather", [*node.reads], node.output, axis=-1))


@lowers("Binarizer", domain=DOMAIN)
def binarize(builder: CpuEmitter, node: Node) -> None:
    dtype, threshold = builder.dtype(node.output), node.attributes["threshold"]
    if dtype.kind == "i":
        if not abs(threshold) < np.iinfo(dtype).max:
            raise Decline(f"its threshold is beyond {dtype}")
        threshold = math.floor(threshold)
    operands = Operands(builder, node, node.reads)
    operands.finish(builder.apply("Less", scalar(builder, threshold, dtype), *operands.terms))


@lowers("Imputer", domain=DOMAIN)
def impute(builder: CpuEmitter, node: Node) -> None:
    f, dtype = builder.apply, builder.dtype(node.output)
    marker = node.attributes[f"replaced_value_{'int64' if dtype.kind == 'i' else 'float'}"]
    if dtype.kind == "i" and not abs(marker) <= np.iinfo(dtype).max:
        raise Decline(f"the value that it replaces is beyond {dtype}")
    values = _by_feature(builder, read_imputed_values(node, dtype))
    operands = Operands(builder, node, node.reads)
    (x,) = operands.terms
    if math.isnan(marker):
        operands.finish(f("Where", f("Equal", x, x), x, values))
    else:
        operands.finish(f("Where", f("Equal", x, scalar(builder, marker, dtype)), values, x))


@lowers("Scaler", domain=DOMAIN)
def scale(builder: CpuEmitter, node: Node) -> None:
    dtype = FLOAT if builder.dtype(node.reads[0]) == FLOAT else DOUBLE
    operands = Operands(builder, node, node.reads)
    term = _cast(builder, operands.terms[0], dtype)
    for function, name in (("Sub", "offset"), ("Mul", "scale")):
        if len(numbers := table(node, name, FLOAT)):
            term = builder.apply(function, term, _by_feature(builder, numbers.astype(dtype)))
    operands.finish(term)


@lowers("Normalizer", domain=DOMAIN)
def normalize(builder: CpuEmitter, node: Node) -> None:
    if node.reads[0].dtype == DOUBLE:
        raise Decline("it normalizes no float64, whose range is wider than its kernel's")
    x = _in_floats(builder, node.reads[0])
    output = builder.new(x.shape)
    builder.emit(
        "unit_rows",
        input=dense(builder, x),
        output=output,
        rows=product(x.shape[:-1]),
        width=x.shape[-1],
        norm=builder.library.constant(f"ROW_NORM_{choice(node, 'norm', NORMS)}"),
    )
    builder.set(node.output, output)


@lowers("FeatureVectorizer", domain=DOMAIN)
def vectorize(builder: CpuEmitter, node: Node) -> None:
    output = builder.new(builder.shape(node.output))
    start: Dim = 0
    stated = node.attributes.get("inputdimensions") or [None] * len(node.reads)
    for value, width in zip(node.reads, stated, strict=True):
        x = _in_floats(builder, value)
        columns = product(x.shape[x.rank > 1 :])
        if width not in (None, columns):
            raise Decline("its inputs must have the widths that it states")
        x = reshaped(builder, x, (output.shape[0], columns))
        builder.copy(x, output.sliced(1, start, columns))
        start += columns
    builder.set(node.output, output)


def _by_feature(builder: CpuEmitter, numbers: Array) -> View:
    return builder.constant(numbers.reshape(()) if len(numbers) == 1 else numbers)


def _cast(builder: CpuEmitter, term: Term, dtype: DType) -> Term:
    return term if dtype_of(term) == dtype else builder.apply("Cast", term, dtype=dtype)


def _in_floats(builder: CpuEmitter, value: Value) -> View:
    x = builder.view(value)
    return x if x.dtype == FLOAT else computed(builder, x.shape, x, FLOAT)
