"""The operators of ai.onnx.ml that go between maps and tensors."""

from itertools import repeat
from typing import TypeAlias

import numpy as np

from epkit_api.graph import Array, DType, MapType, Node, TensorType
from epkit_api.ops.ml import DOMAIN
from epkit_api.ops.ml.features import MAP_FORMS, cast_map_dtype, read_vocabulary
from epkit_api.ops.ml.scores import class_labels
from epkit_api.ops.semantics.tables import FLOAT, INT64, STRING, choice
from epkit_cpu.reference.common.lookup import Lookup
from epkit_cpu.reference.common.prepared import prepared
from epkit_cpu.reference.ml.rows import as_rows
from epkit_cpu.reference.registry import implements

Map: TypeAlias = dict[int | str, int | float | str]

_ZERO_AS_TEXT = "0.f"  # the specification names no filler; this is ONNX Runtime's


@prepared
def _keys(node: Node) -> list[int | str]:
    return list(class_labels(node).tolist())


@implements("ZipMap", domain=DOMAIN)
def zip_map(node: Node, x: Array) -> list[Map]:
    keys, x = _keys(node), as_rows(x)
    if x.shape[1] != len(keys):
        raise ValueError(f"it has {len(keys)} keys, but the input has {x.shape[1]} columns")
    return list(map(dict, map(zip, repeat(keys), x.tolist())))


@prepared
def _vocabulary(node: Node) -> tuple[Lookup, Array, DType]:
    """The distinct words, which of them each column holds, and their dtype."""
    vocabulary = read_vocabulary(node)
    words = Lookup(vocabulary)
    return words, words.positions(vocabulary), vocabulary.dtype


@implements("DictVectorizer", domain=DOMAIN)
def dict_vectorizer(node: Node, entries: Map) -> Array:
    """Keys outside the vocabulary are ignored, as they are by the model that was exported."""
    words, columns, key_dtype = _vocabulary(node)
    values = _values(node, entries)
    # The spare cell at the end takes the unknown keys, whose position is -1.
    cells = np.full(len(columns) + 1, "" if values.dtype == STRING else 0, values.dtype)
    cells[words.positions(np.array(list(entries), key_dtype))] = values
    return cells.take(columns)[None]


@implements("CastMap", domain=DOMAIN)
def cast_map(node: Node, entries: Map) -> Array:
    keys = np.array(list(entries), np.int64)
    values = _cast(_values(node, entries), cast_map_dtype(node))
    if choice(node, "map_form", MAP_FORMS) == "DENSE":
        return values[None, np.argsort(keys)]
    count = node.attributes["max_map"]
    stray = keys[(keys < 0) | (keys >= count)]
    if len(stray):
        raise IndexError(f"the key {stray[0]} is out of range for a 'max_map' of {count}")
    result = np.full((1, count), _ZERO_AS_TEXT if values.dtype == STRING else 0, values.dtype)
    result[0, keys] = values
    return result


def _values(node: Node, entries: Map) -> Array:
    """A map's values in their declared dtype, or failing that in the one that they suggest."""
    declared, values = node.reads[0].type, list(entries.values())
    element = declared.element if isinstance(declared, MapType) else None
    if isinstance(element, TensorType) and element.dtype is not None:
        return np.array(values, element.dtype)
    kind = np.array(values).dtype.kind
    return np.array(values, {"U": STRING, "i": INT64}.get(kind, FLOAT))


def _cast(values: Array, dtype: DType) -> Array:
    if values.dtype != STRING and dtype == STRING:
        return np.array(list(map("{:f}".format, values.tolist())), object)
    if values.dtype == STRING and dtype == INT64:
        return np.array(list(map(_whole_part, values.tolist())), np.int64)
    return values.astype(dtype)


def _whole_part(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        return int(float(text))
