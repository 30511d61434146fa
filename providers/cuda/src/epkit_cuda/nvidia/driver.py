"""The driver. Every handle and address is a plain integer."""

from typing import Any, NamedTuple

from cuda.bindings import driver as cu

from epkit_api import ProviderError

_NAME_BYTES = 256


class Card(NamedTuple):
    name: str
    capability: int
    """90 for sm_90."""
    pci_bus_id: str
    memory_bytes: int


def _checked(result: tuple[Any, ...]) -> Any:
    """The bindings return a status, and then the call's results."""
    status = result[0]
    if status == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise MemoryError("the CUDA driver is out of memory")
    if status != cu.CUresult.CUDA_SUCCESS:
        raise ProviderError(f"the CUDA driver reports {status.name}")
    return result[-1]


def _text(padded: bytes) -> str:
    return padded.partition(b"\0")[0].decode(errors="replace")


class Driver:
    """From `allocate` on, the methods need a current context."""

    def __init__(self) -> None:
        _checked(cu.cuInit(0))

    def version(self) -> int:
        """The newest CUDA that it runs: 13000 for 13.0."""
        return int(_checked(cu.cuDriverGetVersion()))

    def cards(self) -> list[Card]:
        return [self._card(ordinal) for ordinal in range(_checked(cu.cuDeviceGetCount()))]

    def _card(self, ordinal: int) -> Card:
        device, known = _checked(cu.cuDeviceGet(ordinal)), cu.CUdevice_attribute
        major, minor = (
            _checked(cu.cuDeviceGetAttribute(attribute, device))
            for attribute in (
                known.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                known.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            )
        )
        return Card(
            _text(_checked(cu.cuDeviceGetName(_NAME_BYTES, device))),
            10 * major + minor,
            _text(_checked(cu.cuDeviceGetPCIBusId(_NAME_BYTES, device))).lower(),
            _checked(cu.cuDeviceTotalMem(device)),
        )

    def primary_context(self, ordinal: int) -> int:
        """The one that PyTorch and every other user of the runtime API has too."""
        return int(_checked(cu.cuDevicePrimaryCtxRetain(_checked(cu.cuDeviceGet(ordinal)))))

    def push_context(self, context: int) -> None:
        _checked(cu.cuCtxPushCurrent(context))

    def pop_context(self) -> None:
        _checked(cu.cuCtxPopCurrent())

    def allocate(self, nbytes: int) -> int:
        return int(_checked(cu.cuMemAlloc(nbytes)))

    def free(self, address: int) -> None:
        _checked(cu.cuMemFree(address))

    def allocate_pinned(self, nbytes: int) -> int:
        """Under unified addressing, kernels reach it by the same address."""
        flags = cu.CU_MEMHOSTALLOC_PORTABLE | cu.CU_MEMHOSTALLOC_DEVICEMAP
        return int(_checked(cu.cuMemHostAlloc(nbytes, flags)))

    def free_pinned(self, address: int) -> None:
        _checked(cu.cuMemFreeHost(address))

    def copy(self, target: int, source: int, nbytes: int, stream: int) -> None:
        """The driver tells the direction from the addresses."""
        _checked(cu.cuMemcpyAsync(target, source, nbytes, stream))

    def synchronize_context(self) -> None:
        _checked(cu.cuCtxSynchronize())

    def create_stream(self) -> int:
        return int(_checked(cu.cuStreamCreate(cu.CUstream_flags.CU_STREAM_NON_BLOCKING.value)))

    def destroy_stream(self, stream: int) -> None:
        _checked(cu.cuStreamDestroy(stream))

    def synchronize_stream(self, stream: int) -> None:
        _checked(cu.cuStreamSynchronize(stream))

    def wait_for_event(self, stream: int, event: int) -> None:
        _checked(cu.cuStreamWaitEvent(stream, event, 0))

    def record_event(self, stream: int, *, is_timed: bool) -> int:
        flags = 0 if is_timed else cu.CUevent_flags.CU_EVENT_DISABLE_TIMING.value
        event = _checked(cu.cuEventCreate(flags))
        _checked(cu.cuEventRecord(event, stream))
        return int(event)

    def synchronize_event(self, event: int) -> None:
        _checked(cu.cuEventSynchronize(event))

    def milliseconds_between(self, first: int, second: int) -> float:
        return float(_checked(cu.cuEventElapsedTime(first, second)))

    def destroy_event(self, event: int) -> None:
        _checked(cu.cuEventDestroy(event))

    def load_module(self, cubin: bytes) -> int:
        return int(_checked(cu.cuModuleLoadData(cubin)))

    def unload_module(self, module: int) -> None:
        _checked(cu.cuModuleUnload(module))

    def function(self, module: int, name: str) -> int:
        return int(_checked(cu.cuModuleGetFunction(module, name.encode())))

    def launch(self, function: int, blocks: int, threads: int, stream: int, table: int) -> None:
        """`table` is the address of a pointer to each argument. The driver copies them at once."""
        _checked(cu.cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, 0, stream, table, 0))

    def begin_capture(self, stream: int) -> None:
        # In the stricter modes, a collected tensor that frees its memory would spoil the capture.
        mode = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        _checked(cu.cuStreamBeginCapture(stream, mode))

    def end_capture(self, stream: int) -> int:
        """An executable graph."""
        graph = _checked(cu.cuStreamEndCapture(stream))
        try:
            return int(_checked(cu.cuGraphInstantiate(graph, 0)))
        finally:
            _checked(cu.cuGraphDestroy(graph))

    def launch_graph(self, graph: int, stream: int) -> None:
        _checked(cu.cuGraphLaunch(graph, stream))

    def destroy_graph(self, graph: int) -> None:
        _checked(cu.cuGraphExecDestroy(graph))
