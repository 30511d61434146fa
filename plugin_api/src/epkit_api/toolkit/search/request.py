"""One run of a search operator: its attributes, and its inputs by name."""

import math
from collections.abc import Sequence
from typing import Any

from epkit_api.errors import RunError
from epkit_api.graph import Array, Node
from epkit_api.ops.semantics.searches import INPUTS


class Request:
    def __init__(self, node: Node, inputs: Sequence[Any]) -> None:
        self.node, self.attributes = node, node.attributes
        pairs = zip(INPUTS[node.op_type], inputs, strict=False)
        self.inputs: dict[str, Array] = {name: array for name, array in pairs if array is not None}
        self.max_length = int(self.positive("max_length"))
        self.eos: int = self.attributes["eos_token_id"]
        self.pad: int = self.attributes["pad_token_id"]

    def number(self, name: str, default: float) -> float:
        """The input or the attribute of that name."""
        given = self.inputs.get(name)
        return float(self.attributes.get(name, default) if given is None else given.item())

    def positive(self, name: str) -> float:
        number = self.number(name, 1)
        if not 0 < number < math.inf:
            raise RunError(f"{self.node}: {name} must be positive, but is {number:g}")
        return number

    def mask(self, name: str, *shape: int) -> Array | None:
        """An input whose shape depends on the vocabulary, which only the logits tell."""
        mask = self.inputs.get(name)
        if mask is not None and mask.shape != shape:
            found = list(mask.shape)
            raise RunError(f"{self.node}: {name} must have shape {list(shape)}, but has {found}")
        return mask
