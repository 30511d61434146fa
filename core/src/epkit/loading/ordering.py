"""Puts a graph's nodes in an order in which they can run."""

from collections.abc import Sequence

from epkit.loading.drafts import DraftNode
from epkit_api.errors import InvalidModel

_CYCLE_NODES_SHOWN = 4


def in_running_order(nodes: Sequence[DraftNode]) -> list[DraftNode]:
    """The given order, except that a node which is needed early moves up to its first reader."""
    writers = {name: index for index, node in enumerate(nodes) for name in node.outputs if name}
    placed: dict[int, DraftNode] = {}
    for first, node in enumerate(nodes):
        if first in placed:
            continue
        path = {first: iter(node.needs)}
        stack = [first]
        while stack:
            for name in path[stack[-1]]:
                writer = writers.get(name)
                if writer is None or writer in placed:
                    continue
                if writer in path:
                    raise _cycle([nodes[index] for index in stack[stack.index(writer) :]])
                path[writer] = iter(nodes[writer].needs)
                stack.append(writer)
                break
            else:
                index = stack.pop()
                del path[index]
                placed[index] = nodes[index]
    return list(placed.values())


def _cycle(members: Sequence[DraftNode]) -> InvalidModel:
    shown = [str(node) for node in members[:_CYCLE_NODES_SHOWN]]
    if len(members) > len(shown):
        shown.append(f"{len(members) - len(shown)} more")
    return InvalidModel(f"the graph has a cycle, through {', '.join(shown)}")
