"""A node of constants, whose results are computed when somebody reads them."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from epkit_api.graph.constant import Constant
from epkit_api.graph.graph import Node
from epkit_api.graph.types import Array
from epkit_api.storing import storable


@storable
class Folded:
    def __init__(
        self,
        node: Node,
        evaluate: Callable[[Node, Sequence[Any]], Sequence[Any]],
        meaning: Hashable = None,
    ) -> None:
        """`meaning` tells apart the definitions of an operator that can be defined again."""
        self.node, self.evaluate, self._meaning = node, evaluate, meaning

    @property
    def key(self) -> Hashable:
        node = self.node
        given = [(k, v.key if isinstance(v, Constant) else v) for k, v in node.attributes.items()]
        inputs = [value.constant.key if value and value.constant else None for value in node.inputs]
        operator = self._meaning, node.domain, node.op_type, node.version, len(node.outputs)
        return *operator, *given, *inputs


@storable
def result_of(folded: Folded, index: int) -> Array:
    result: Array = folded.evaluate(folded.node, constant_inputs(folded.node))[index]
    return result


def constant_inputs(node: Node) -> list[Array | None]:
    return [value.constant.read() if value and value.constant else None for value in node.inputs]
