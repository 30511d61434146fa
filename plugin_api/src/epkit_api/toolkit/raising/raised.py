"""The node that stands for a match."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from epkit_api.dims import static
from epkit_api.graph import Node, Value
from epkit_api.toolkit.patterns import Match

DOMAIN = "epkit"


def raised(
    match: Match,
    op_type: str,
    inputs: Sequence[Value | None],
    domain: str = DOMAIN,
    **attributes: Any,
) -> Node:
    root = match.nodes[-1]
    sources = tuple(dict.fromkeys(source for node in match.nodes for source in node.sources))
    version = 1 if domain else 24
    return Node(
        op_type, tuple(inputs), root.outputs, attributes, domain, version, root.name, sources
    )


def keeps_type(match: Match, x: Value) -> bool:
    """Whether `x` is float32 and the result has its shape: a constant's rank can lengthen that."""
    return x.shape is not None and x.dtype == np.float32 and match.nodes[-1].output.type == x.type


def kept_axes(reduction: Node) -> tuple[int, ...]:
    """The axes that a reduction names and keeps, or none if it is of any other kind."""
    given, shape = reduction.input(1), reduction.output.shape
    axes = static(given.contents) if given and given.contents else None
    if not axes or not shape or not reduction.attributes["keepdims"]:
        return ()
    return tuple(sorted({axis % len(shape) for axis in axes}))
