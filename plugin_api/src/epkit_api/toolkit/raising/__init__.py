"""Raising what exporters spell out (norms, activations, attention) to one node each.

Each module says what its nodes mean. Those of the domain `epkit` are float32, and exist only
between here and a provider's lowering, which must take them all.
"""

from epkit_api.graph import Graph
from epkit_api.toolkit.patterns import rewrite
from epkit_api.toolkit.raising import activations, attention, group_norm, norms, rotary, softmax
from epkit_api.toolkit.raising.raised import DOMAIN

__all__ = ["DOMAIN", "RULES", "raise_patterns"]

_OTHERS = (norms, group_norm, activations, rotary, attention)
RULES = (softmax.RULES, [rule for module in _OTHERS for rule in module.RULES])
"""For two passes. The first makes only ONNX's own operators."""


def raise_patterns(graph: Graph, *, only_standard: bool = False) -> Graph:
    for rules in RULES[:1] if only_standard else RULES:
        graph = rewrite(graph, rules)
    return graph
