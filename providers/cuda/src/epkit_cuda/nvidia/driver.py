"""The driver. Every handle and address is a plain integer."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from cuda.bindings import driver as cu

from epkit_api import ProviderError, ProviderUnavailable


class Launch(NamedTuple):
    function: int
    blocks: int
    threads: int
    table: int
    """The address of a pointer to each argument. The driver copies the arguments at once."""


def _checked(result: tuple[Any, ...]) -> Any:
    """The bindings return a status, and then the call's results."""
    status = result[0]
    if status == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise MemoryError("the CUDA driver is out of memory")
    if status != cu.CUresult.CUDA_SUCCESS:
        raise ProviderError(f"the CUDA driver reports {status.name}")
    return result[-1]


class Driver:
    """All methods need `start` first, and from `allocate` on they need a current context."""

    def start(self) -> None:
        """From then on, no forked child can use a card. It may be called again."""
        result = cu.cuInit(0)
        if result[0] == cu.CUresult.CUDA_ERROR_NOT_INITIALIZED:
            raise ProviderUnavailable(
                "the CUDA driver does not start, as happens in a fork of a process that used a GPU",
                "Fork before the first use of the GPU, or start processes with 'spawn'",
            )
        _checked(result)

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

    def launch(self, launch: Launch, stream: int) -> None:
        function, blocks, threads, table = launch
        _checked(cu.cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, 0, stream, table, 0))

    def build_graph(self, launches: Iterable[Launch]) -> int:
        """An executable graph of kernels, one after another. No stream has a part in making it."""
        graph = _checked(cu.cuGraphCreate(0))
        try:
            last: list[Any] = []
            for launch in launches:
                node = cu.CUDA_KERNEL_NODE_PARAMS()  # all zeros
                node.func, node.kernelParams = launch.function, launch.table
                node.gridDimX, node.gridDimY, node.gridDimZ = launch.blocks, 1, 1
                node.blockDimX, node.blockDimY, node.blockDimZ = launch.threads, 1, 1
                last = [_checked(cu.cuGraphAddKernelNode(graph, last, len(last), node))]
            return int(_checked(cu.cuGraphInstantiate(graph, 0)))
        finally:
            _checked(cu.cuGraphDestroy(graph))

    def begin_capture(self, stream: int) -> None:
        """Until the capture ends, waiting for the whole context fails, in every thread and mode."""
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
