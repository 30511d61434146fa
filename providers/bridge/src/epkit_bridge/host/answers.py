"""What a plugin fills in when it is asked what it can run, and when it compiles."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from epkit_api import Node
from epkit_bridge.host.handles import Handle


class Group(NamedTuple):
    nodes: Sequence[Node]
    keeps_weights: bool
    """Whether the plugin copies the weights when it compiles, and needs them at no run."""


class Claims(Handle):
    """An OrtEpGraphSupportInfo."""

    def __init__(self) -> None:
        super().__init__()
        self.groups: list[Group] = []
        self.for_kernels: list[Node] = []

    @property
    def fused(self) -> set[Node]:
        return {node for group in self.groups for node in group.nodes}


class MadeNode(Handle):
    """An EPContext node that a plugin has made."""

    def __init__(
        self,
        name: str,
        inputs: Sequence[str],
        outputs: Sequence[str],
        attributes: Mapping[str, Any],
    ) -> None:
        super().__init__()
        self.name, self.inputs, self.outputs, self.attributes = name, inputs, outputs, attributes
