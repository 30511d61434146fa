"""Raising what exporters spell out (norms, activations, attention) to one node each.

Each module says what its nodes mean. Those of the domain `epkit` are float32, and exist only
between here and a provider's lowering, which must take them all.
"""

from epkit_api.graph import Graph
from epkit_api.toolkit.patterns import rewrite
from epkit_api.toolkit.raising import activations, attention, group_norm, norms, rotary, softmax
from epkit_api.toolkit.raising.raised import DOMAIN

__all__ = ["DOMAIN", "raise_patterns"]


def raise_patterns(graph: Graph, *, only_standard: bool = False) -> Graph:
    graph = rewrite(graph, softmax.RULES)
    if only_standard:
        return graph
    modules = (norms, group_norm, activations, rotary, attention)
    return rewrite(graph, [rule for module in modules for rule in module.RULES])
