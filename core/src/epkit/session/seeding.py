"""Giving a seed to the random operators that have none."""

import zlib
from dataclasses import replace

from epkit_api import Graph, Node
from epkit_api.ops import definition_of
from epkit_api.ops.semantics.random_stream import STREAM, seeded_stream

_EXACT_IN_FLOAT32 = 2**24
_DROPOUT_WITH_SEED = 12


def seeded(graph: Graph, seed: int) -> Graph:
    """As if the model had stated a different seed for each, so that every provider honours it."""
    nodes = []
    for node in graph.nodes:
        new: dict[str, object] = {name: seeded(body, seed) for name, body in node.bodies.items()}
        if _takes_seed(node) and "seed" not in node.attributes:
            own = zlib.crc32(f"{seed} {node.name}".encode()) % _EXACT_IN_FLOAT32
            new |= {"seed": own if node.is_a("Dropout") else float(own), STREAM: seeded_stream(own)}
        nodes.append(replace(node, attributes={**node.attributes, **new}) if new else node)
    return replace(graph, nodes=tuple(nodes))


def _takes_seed(node: Node) -> bool:
    if node.is_a("Dropout"):
        return node.version >= _DROPOUT_WITH_SEED
    definition = definition_of(node.domain, node.op_type)
    return definition is not None and definition.random and not node.domain
