"""Running a partition without OpenVINO, for sizes that it cannot be given."""

from collections.abc import Sequence

from epkit_api import Array, Graph, RunContext, RunError, is_context
from epkit_api.inference import Evaluate
from epkit_api.toolkit.interpreter import node_by_node
from epkit_api.toolkit.support import warn_caller
from epkit_openvino.devices import NO_FALLBACK


class Detour:
    def __init__(self, partition: Graph, plain_path: Evaluate | None) -> None:
        # An EPContext node may embed the blob, which must not be kept for nothing.
        self._partition = None if any(map(is_context, partition.nodes)) else partition
        self._plain_path = plain_path

    def run(self, cause: str, inputs: Sequence[Array], context: RunContext) -> list[Array]:
        if self._partition is None:
            raise RunError(f"{cause}, and a compiled model cannot run elsewhere. Use the original")
        if self._plain_path is None:
            raise RunError(f"{cause}, and {NO_FALLBACK} forbids the CPU provider")
        message = f"{cause}, so the CPU provider runs its partition for inputs of these sizes"
        warn_caller(message)
        # Made for this run alone, since it holds a copy of the weights.
        return list(node_by_node(self._partition, self._plain_path)(inputs, context))
