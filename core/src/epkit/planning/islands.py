"""Partitions that cost more in copies than they save, on a device that states no rates."""

from collections.abc import Iterator, Mapping, Sequence

from epkit.execution.measuring import is_only_measured, only_measures
from epkit_api import HOST, Graph, MemoryInfo, Node
from epkit_api.contract.memory import stays_on_host
from epkit_api.ops import work_of

REASON = "its island would cost more in copies than it saves"


def islands(
    graph: Graph, partitions: Sequence[Graph], memories: Mapping[Node, MemoryInfo]
) -> Iterator[Graph]:
    """Those with no heavy operator, and fewer computing nodes than tensors to copy.

    The graph's own inputs and outputs do not count, since the user may hold them on the device.
    """
    for part in partitions:
        memory = memories[part.nodes[0]]
        if memory == HOST or any(map(_is_heavy, part.nodes)):
            continue
        read = [value for value in part.inputs if not is_only_measured(value, part)]
        peers = {v: [writer] for v in read if (writer := graph.producer(v))}
        for value in part.outputs:
            peers[value] = [n for n in graph.consumers(value) if not only_measures(n, value)]
        copies = sum(
            not stays_on_host(value) and any(memories[node] != memory for node in nodes)
            for value, nodes in peers.items()
        )
        if sum(work_of(node).launches != 0 for node in part.nodes) < copies:
            yield part


def _is_heavy(node: Node) -> bool:
    # Other domains hold fused and precompiled operators, of which little may be known.
    return bool(node.domain or node.bodies) or work_of(node).is_heavy
