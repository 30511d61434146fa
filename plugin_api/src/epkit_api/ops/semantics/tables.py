"""Reading the attributes of operators that keep whole tables in them."""

from collections.abc import Sequence
from typing import NoReturn

import numpy as np
from numpy.typing import DTypeLike

from epkit_api.errors import InvalidModel
from epkit_api.graph import Array, Constant, Node

STRING = np.dtype(object)
INT64 = np.dtype(np.int64)
FLOAT = np.dtype(np.float32)


def refuse(node: Node, reason: str) -> NoReturn:
    raise InvalidModel(f"{node}: {reason}")


def table(node: Node, name: str, dtype: DTypeLike) -> Array:
    """A list attribute as a vector of `dtype`, empty if absent. A tensor keeps its own dtype."""
    given = node.attributes.get(name, ())
    if isinstance(given, Constant):
        return given.read().ravel()
    return np.fromiter(given, dtype, len(given))


def sized_table(node: Node, name: str, dtype: DTypeLike, *sizes: int) -> Array:
    """A table that must have one of these lengths."""
    entries = table(node, name, dtype)
    if len(entries) not in sizes:
        wanted = " or ".join(map(str, sorted(set(sizes))))
        refuse(node, f"'{name}' must have {wanted} entries, but has {len(entries)}")
    return entries


def sole_table(node: Node, **dtypes: DTypeLike) -> Array:
    """The one of these alternative attributes that the node has."""
    given = [name for name in dtypes if name in node.attributes]
    filled = [name for name in given if node.attributes[name]] or given[:1]
    if len(filled) != 1:
        refuse(node, f"expected exactly one of {', '.join(dtypes)}, got {len(filled)}")
    return table(node, filled[0], dtypes[filled[0]])


def choice(node: Node, name: str, options: Sequence[str]) -> str:
    """An attribute that names one of `options`, or gives its position."""
    given = node.attributes[name]
    if isinstance(given, int) and 0 <= given < len(options):
        return options[given]
    if given not in options:
        refuse(node, f"'{name}' is {given!r}, expected one of {', '.join(options)}")
    return str(given)
