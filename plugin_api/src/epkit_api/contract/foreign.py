"""EPContext nodes in a vendor's own form, which other runtimes write and load too."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from pathlib import Path
from typing import Protocol

from epkit_api.graph import Node
from epkit_api.records import dataclass


def is_context(node: Node) -> bool:
    return node.op_type == "EPContext" and node.domain == "com.microsoft"


class ModelFiles(Protocol):
    """The files beside a model. A location that leads elsewhere raises InvalidModel."""

    def read_whole(self, location: str) -> bytes: ...

    def locate(self, location: str) -> Path | None:
        """Where the file lies, or None if the user gave its bytes instead."""


@dataclass(frozen=True)
class ForeignForm:
    """A compiled partition, as its vendor's provider for ONNX Runtime would write it."""

    nodes: Sequence[Node]
    """EPContext nodes, in running order, from the partition's inputs to its outputs."""
    files: Mapping[str, bytes] = field(default_factory=dict)
    """What goes beside the model, by bare file name."""
    compatibility: str = ""
