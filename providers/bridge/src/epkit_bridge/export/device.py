"""Copies to and from a provider's own memory, since ONNX Runtime sees only host tensors."""

from collections.abc import Callable, Sequence

import numpy as np

from epkit_api import (
    HOST,
    Array,
    DeviceTensor,
    MemoryInfo,
    Program,
    Provider,
    ProviderDevice,
    ProviderError,
    ProviderFactory,
    RunContext,
    Stream,
    Tensor,
)
from epkit_api.toolkit.arena import Arena


class Device:
    def __init__(
        self, factory: ProviderFactory, devices: Sequence[ProviderDevice], provider: Provider
    ) -> None:
        device = next((d for d in devices if d.memory == provider.memory), None)
        allocator = None
        if device is not None:
            allocator = provider.create_session_allocator() or factory.create_allocator(device)
        transfer = factory.create_data_transfer()
        if device is None or allocator is None or transfer is None:
            raise ProviderError(f"it has no allocator or no data transfer for {provider.memory}")
        self._arena, self._transfer = Arena(allocator), transfer
        self._factory, self._device, self._provider = factory, device, provider
        self._idle_streams: list[Stream | None] = []

    def on_host(
        self, program: Program, memories: Sequence[MemoryInfo]
    ) -> Callable[[Sequence[Array]], list[Array]]:
        def run(inputs: Sequence[Array]) -> list[Array]:
            try:
                stream = self._idle_streams.pop()
            except IndexError:
                stream = self._provider.stream or self._new_stream()
            try:
                pairs = zip(inputs, memories, strict=True)
                placed = [a if memory == HOST else self._upload(a, stream) for a, memory in pairs]
                results = program(placed, RunContext(stream=stream, allocator=self._arena))
                outputs = [self._download(result, stream) for result in results]
            finally:
                self._arena.end_run(stream)
            self._idle_streams.append(stream)
            return outputs

        return run

    def _new_stream(self) -> Stream | None:
        return self._provider.create_session_stream() or self._factory.create_stream(self._device)

    def _upload(self, array: Array, stream: Stream | None) -> DeviceTensor:
        tensor = self._arena.empty(array.shape, array.dtype, stream)
        if array.size:
            self._transfer.copy(DeviceTensor.of(array), tensor, stream)
        return tensor

    def _download(self, tensor: Tensor, stream: Stream | None) -> Array:
        if not isinstance(tensor, DeviceTensor):
            return tensor
        array = np.empty(tensor.shape, tensor.dtype)
        if array.size:
            self._transfer.copy(tensor, DeviceTensor.of(array), stream)
        return array
