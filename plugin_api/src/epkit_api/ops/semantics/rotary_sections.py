"""Which of a token's three positions turns each pair in MRotaryEmbedding."""

import numpy as np

from epkit_api.graph import Array, Node


def position_of_each_pair(node: Node) -> Array:
    """0 for time, 1 for height and 2 for width."""
    sections = node.attributes["mrope_section"]
    if not node.attributes["mrope_layout"]:
        return np.arange(3).repeat(sections)
    turn, kind = np.divmod(np.arange(sum(sections)), 3)
    return np.where(turn < np.take(sections, kind), kind, 0)
