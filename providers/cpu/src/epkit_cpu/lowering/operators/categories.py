"""Looking up categories: LabelEncoder, OneHotEncoder, and the codes that strings travel in."""

from typing import Any

import numpy as np

from epkit_api import Array, Node
from epkit_api.lowering import INT64, Decline, View, dense, reshaped
from epkit_api.ops.ml import DOMAIN as ML
from epkit_api.ops.ml.features import read_categories, read_translation
from epkit_cpu.lowering.classical.key_table import key_table
from epkit_cpu.lowering.classical.vocabulary import as_bytes, vocabulary
from epkit_cpu.lowering.emitter import CpuEmitter
from epkit_cpu.lowering.operators import lowers
from epkit_cpu.lowering.stand_ins import DOMAIN
from epkit_cpu.plan.conversions import joined_names


@lowers("EncodeStrings", domain=DOMAIN)
def encode_strings(builder: CpuEmitter, node: Node) -> None:
    words = node.attributes["words"]
    key = "vocabulary", id(words)  # the columns of a table may share one
    if (known := builder.noted(key)) is None:
        joined = joined_names(np.array(list(words), object))
        known = builder.note(key, vocabulary(builder, joined, len(words), "NAME_END"))
    names = builder.emit_conversion("encode_names", builder.operand(node.reads[0]))
    codes = builder.new(builder.shape(node.output), INT64)
    builder.emit(
        "find_names", names=as_bytes(names), output=codes, vocabulary=known, count=codes.size
    )
    builder.set(node.output, codes)


@lowers("DecodeStrings", domain=DOMAIN)
def decode_strings(builder: CpuEmitter, node: Node) -> None:
    codes = reshaped(
        builder, dense(builder, builder.view(node.reads[0])), builder.shape(node.output)
    )
    strings = builder.emit_conversion("decode_strings", codes, *node.attributes["words"])
    builder.set(node.output, strings)


@lowers("CategoryMapper", "LabelEncoder", domain=ML)
def translate(builder: CpuEmitter, node: Node) -> None:
    x = builder.view(node.reads[0])
    output = builder.new(x.shape, builder.dtype(node.output))
    size = output.dtype.itemsize
    if min(x.dtype.itemsize, size) < 4:
        raise Decline("its keys and values have 32 or 64 bits")
    keys, values, default = read_translation(node, x.dtype)
    table = key_table(_bits(keys), values.view(f"i{size}"), default.view(f"i{size}").item())
    builder.emit("translate", keys=_keys(builder, x, "", table), output=output, value_bytes=size)
    builder.set(node.output, output)


@lowers("OneHotEncoder", domain=ML)
def mark_categories(builder: CpuEmitter, node: Node) -> None:
    x, categories = builder.view(node.reads[0]), read_categories(node)
    is_real, is_strict = x.dtype.kind == "f", not node.attributes["zeros"]
    if is_real and is_strict:
        raise Decline("it could not name a real number that is no category")
    fault = "UNKNOWN_STRING" if node.attributes.get("of_strings") else "UNKNOWN_NUMBER"
    table = key_table(categories, np.arange(len(categories)), -1)
    output = builder.new(builder.shape(node.output))
    builder.emit(
        "mark_categories",
        keys=_keys(builder, x, "WHOLE_" if is_real else "", table),
        output=output,
        width=len(categories),
        if_unknown=builder.library.constant(f"STATUS_{fault if is_strict else 'OK'}"),
    )
    builder.set(node.output, output)


def _keys(builder: CpuEmitter, x: View, reading: str, table: dict[str, Any]) -> dict[str, Any]:
    """A kernel's Keys argument."""
    flat = reshaped(builder, x, (x.size,))
    kind = builder.library.constant(f"KEY_{reading}{x.dtype.name.upper()}")
    return {"data": flat, "kind": kind, "stride": flat.strides[0], "count": x.size, "table": table}


def _bits(keys: Array) -> Array:
    if keys.dtype.kind != "f":
        return keys
    return np.where(np.isnan(keys), np.nan, keys.astype(np.float64) + 0.0).view(np.int64)
