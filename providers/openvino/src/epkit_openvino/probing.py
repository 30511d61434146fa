"""Asking OpenVINO which nodes it supports.

Its answer names its own operations, which do not map back to nodes. So one node of each kind goes
into a model, and a model that is not supported in full is halved.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from epkit_api import Array, Constant, Graph, Node, Unsupported, Value
from epkit_openvino.library import core, gist
from epkit_openvino.reading import read_graph

_PARAMETER_SIZE = 16
"""A longer constant is data, whose elements do not decide whether a node is supported."""


class Prober:
    def __init__(self, device: str, properties: Mapping[str, str]) -> None:
        self._device, self._properties = device, dict(properties)
        self._reasons: dict[Hashable, str | None] = {}

    def refusals(self, nodes: Sequence[Node]) -> dict[Node, str]:
        kinds = {node: _kind(node) for node in nodes}
        new = {kind: node for node, kind in kinds.items() if kind not in self._reasons}
        # Nodes of one operator tend to fail together, so they stay together.
        self._settle(sorted(new.items(), key=lambda item: item[1].op_type))
        return {node: reason for node, kind in kinds.items() if (reason := self._reasons[kind])}

    def _settle(self, examples: Sequence[tuple[Hashable, Node]]) -> None:
        if not examples:
            return
        reason = self._why_not([node for _, node in examples])
        if reason is None or len(examples) == 1:
            self._reasons.update({kind: reason for kind, _ in examples})
        else:
            self._settle(examples[: len(examples) // 2])
            self._settle(examples[len(examples) // 2 :])

    def _why_not(self, nodes: Sequence[Node]) -> str | None:
        try:
            model = read_graph(_side_by_side(nodes), _stand_in).model
            supported = core().query_model(model, self._device, self._properties)
        except Unsupported as error:
            return str(error)
        except Exception as error:  # the frontend's errors share no narrower base
            if "No conversion rule found" in str(error):
                return "OpenVINO does not know the operator"
            return f"OpenVINO rejects it: {gist(error)}"
        missing = {
            operation.get_type_name()
            for operation in model.get_ops()
            if operation.get_friendly_name() not in supported
        } - {"Constant", "Parameter", "Result"}
        if missing:
            return f"OpenVINO's {self._device} does not support {', '.join(sorted(missing))} here"
        return None


def _side_by_side(nodes: Sequence[Node]) -> Graph:
    """The nodes, unconnected, and without the names that would get into OpenVINO's messages."""

    def fresh(values: Sequence[Value | None]) -> tuple[Value | None, ...]:
        return tuple(value and replace(value, name="value") for value in values)

    apart = [replace(n, name="", inputs=fresh(n.inputs), outputs=fresh(n.outputs)) for n in nodes]
    inputs = tuple(value for node in apart for value in node.reads if value.constant is None)
    return Graph(inputs, tuple(value for node in apart for value in node.writes), tuple(apart))


def _stand_in(constant: Constant) -> Array:
    """Spares reading weights. They are not zeros, with which OpenVINO might drop the node."""
    return np.ones(constant.shape, constant.dtype)


def _kind(node: Node) -> Hashable:
    attributes = tuple(
        (name, value.key if isinstance(value, Constant) else value)
        for name, value in sorted(node.attributes.items())
    )
    values = tuple(value and _form(value) for value in (*node.inputs, *node.outputs))
    return node.domain, node.op_type, node.version, attributes, len(node.inputs), values


def _form(value: Value) -> Hashable:
    sizes, contents = (
        tuple(dim if isinstance(dim, int) else None for dim in dims or ())
        for dims in (value.shape, value.contents)
    )
    constant = value.constant
    elements = constant and (constant.size > _PARAMETER_SIZE or constant.key)
    return value.dtype, sizes, contents, elements
