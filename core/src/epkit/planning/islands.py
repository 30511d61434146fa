"""Partitions on a device that cost more in copies than they save."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from epkit_api import HOST, Graph, MemoryInfo, Node
from epkit_api.contract.memory import stays_on_host

_HEAVY = frozenset(
    """Attention Conv ConvInteger ConvTranspose DeformConv Det DFT Einsum Gemm GridSample GRU LSTM
    MatMul MatMulInteger QLinearConv QLinearMatMul RNN RoiAlign STFT""".split()
)
_VIEWS = frozenset("Flatten Identity Reshape Shape Size Squeeze Unsqueeze".split())


class Island(NamedTuple):
    nodes: Sequence[Node]
    reason: str


def islands(
    graph: Graph, partitions: Sequence[Graph], memories: Mapping[Node, MemoryInfo]
) -> Iterator[Island]:
    """Those with no heavy operator, and fewer computing nodes than tensors to copy.

    The graph's own inputs and outputs do not count, since the user may hold them on the device.
    """
    for part in partitions:
        memory = memories[part.nodes[0]]
        if memory == HOST or any(map(_is_heavy, part.nodes)):
            continue
        peers = {v: [writer] for v in part.inputs if (writer := graph.producer(v))}
        peers.update({value: list(graph.consumers(value)) for value in part.outputs})
        copies = sum(
            not stays_on_host(value) and any(memories[node] != memory for node in nodes)
            for value, nodes in peers.items()
        )
        if sum(node.op_type not in _VIEWS for node in part.nodes) < copies:
            yield Island(part.nodes, "its island would cost more in copies than it saves")


def _is_heavy(node: Node) -> bool:
    # Other domains hold fused and precompiled operators, of which nothing is known here.
    return node.op_type in _HEAVY or bool(node.domain or node.bodies)
