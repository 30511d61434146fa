"""What a plugin is handed for one run of a compiled group."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from epkit_api import DeviceTensor, RunContext, Tensor
from epkit_bridge.abi import CData, ErrorCode
from epkit_bridge.host.devices import Memory
from epkit_bridge.host.handles import Handle, Refusal
from epkit_bridge.host.settings import Logger
from epkit_bridge.host.tensors import ShownTensor, is_packed

MakeOutput: TypeAlias = Callable[[int, tuple[int, ...]], Tensor]


class NodeName(Handle):
    """An OrtNodeComputeContext."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name


class KernelContext(Handle):
    def __init__(
        self,
        inputs: Sequence[ShownTensor],
        output_count: int,
        make_output: MakeOutput,
        run: RunContext,
        memory: Memory,
        allocator_for: Callable[[Memory], CData],
        logger: Logger,
    ) -> None:
        super().__init__()
        self.inputs, self.run, self.memory = inputs, run, memory
        self.allocator_for, self.logger = allocator_for, logger
        self.outputs: list[ShownTensor | None] = [None] * output_count
        self._make_output = make_output
        self._results: list[Tensor | None] = [None] * output_count

    def output(self, index: int, shape: tuple[int, ...]) -> ShownTensor:
        shown = self.outputs[index]
        if shown is None:
            self._results[index] = result = self._make_output(index, shape)
            shown = self.outputs[index] = ShownTensor(DeviceTensor.of(result), self.memory)
        elif shown.tensor.shape != shape:
            raise Refusal(ErrorCode.INVALID_ARGUMENT, "that output has another shape already")
        return shown

    def result(self, index: int) -> Tensor | None:
        """None if the plugin did not write it."""
        shown = self.outputs[index]
        return shown.unpacked() if shown and is_packed(shown.tensor.dtype) else self._results[index]
