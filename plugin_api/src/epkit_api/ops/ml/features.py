"""The tables of the operators that encode, impute and vectorize features."""

from typing import NamedTuple

import numpy as np

from epkit_api.graph import Array, DType, Node
from epkit_api.ops.semantics.tables import (
    FLOAT,
    INT64,
    STRING,
    choice,
    refuse,
    sized_table,
    sole_table,
    table,
)

NORMS = ("MAX", "L1", "L2")
MAP_FORMS = ("DENSE", "SPARSE")

_CASTS = {"TO_FLOAT": FLOAT, "TO_STRING": STRING, "TO_INT64": INT64}


class Translation(NamedTuple):
    """Each key stands for the value beside it, and anything else for the one in `default`."""

    keys: Array
    values: Array
    default: Array


def read_translation(node: Node, source: DType) -> Translation:
    """The table of a LabelEncoder or CategoryMapper, for an input of dtype `source`."""
    if node.op_type == "LabelEncoder" and node.version >= 2:
        keys = sole_table(
            node, keys_strings=STRING, keys_int64s=INT64, keys_floats=FLOAT, keys_tensor=FLOAT
        )
        values = label_values(node)
    else:
        if node.op_type == "LabelEncoder":
            strings = table(node, "classes_strings", STRING)
            numbers = np.arange(len(strings), dtype=np.int64)
        else:
            strings = table(node, "cats_strings", STRING)
            numbers = table(node, "cats_int64s", INT64)
        keys, values = (strings, numbers) if source == STRING else (numbers, strings)
    if len(keys) != len(values):
        refuse(node, f"it has {len(keys)} keys, but {len(values)} values")
    if keys.dtype != source:
        refuse(node, f"its keys are {keys.dtype}, but its input is {source}")
    return Translation(keys, values, _default(node, values.dtype))


def label_values(node: Node) -> Array:
    return sole_table(
        node, values_strings=STRING, values_int64s=INT64, values_floats=FLOAT, values_tensor=FLOAT
    )


def _default(node: Node, dtype: DType) -> Array:
    if "default_tensor" not in node.attributes:
        name = {"O": "default_string", "i": "default_int64"}.get(dtype.kind, "default_float")
        return np.array([node.attributes[name]], dtype)
    default = sized_table(node, "default_tensor", dtype, 1)
    if default.dtype != dtype:
        refuse(node, f"its default is {default.dtype}, but its values are {dtype}")
    return default


def read_categories(node: Node) -> Array:
    return sole_table(node, cats_strings=STRING, cats_int64s=INT64)


def read_vocabulary(node: Node) -> Array:
    return sole_table(node, string_vocabulary=STRING, int64_vocabulary=INT64)


def read_imputed_values(node: Node, dtype: DType) -> Array:
    values = sole_table(node, imputed_value_floats=FLOAT, imputed_value_int64s=INT64)
    if values.dtype.kind != dtype.kind:
        refuse(node, f"its imputed values are {values.dtype}, but its input is {dtype}")
    narrowed = values.astype(dtype)
    if dtype.kind == "i" and (narrowed != values).any():
        refuse(node, f"its imputed values do not fit in {dtype}")
    return narrowed


def cast_map_dtype(node: Node) -> DType:
    return _CASTS[choice(node, "cast_to", list(_CASTS))]
