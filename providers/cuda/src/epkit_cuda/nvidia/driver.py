"""The driver. Every handle and address is a plain integer."""

import contextlib
import functools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from cuda.bindings import driver as cu

from epkit_api import ProviderError, ProviderUnavailable

_SUCCESS = cu.CUresult.CUDA_SUCCESS


class Kernel(NamedTuple):
    """All of a launch but its number of blocks."""

    function: int
    threads: int
    table: int
    """The address of a pointer to each argument. The driver copies the arguments at once."""
    is_early: bool = False
    """Whether it may start before the kernel before it ends: a programmatic dependent launch."""


class Graph(NamedTuple):
    executable: int
    source: int
    """The nodes' handles last as long as this."""


def _checked(result: tuple[Any, ...]) -> Any:
    """The bindings return a status, and then the call's results."""
    status = result[0]
    if status == _SUCCESS:
        return result[-1]
    if status == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise MemoryError("the CUDA driver is out of memory")
    raise ProviderError(f"the CUDA driver reports {status.name}")


def _node_of(kernel: Kernel, blocks: int) -> Any:
    node = cu.CUDA_KERNEL_NODE_PARAMS()  # all zeros
    node.func, node.kernelParams = kernel.function, kernel.table
    node.gridDimX, node.gridDimY, node.gridDimZ = blocks, 1, 1
    node.blockDimX, node.blockDimY, node.blockDimZ = kernel.threads, 1, 1
    return node


@functools.cache
def _early_attributes() -> list[Any]:
    attribute = cu.CUlaunchAttribute()
    attribute.id = cu.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
    attribute.value.programmaticStreamSerializationAllowed = 1
    return [attribute]


@functools.cache
def _early_edges() -> list[Any]:
    """As capture makes of `_early_attributes`."""
    edge = cu.CUgraphEdgeData()  # all zeros
    edge.from_port = cu.CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC
    edge.type = cu.CUgraphDependencyType.CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC.value
    return [edge]


@contextlib.contextmanager
def _destroyed_on_failure(source: Any) -> Iterator[None]:
    try:
        yield
    except BaseException:
        cu.cuGraphDestroy(source)
        raise


def _instantiated(source: Any) -> Graph:
    return Graph(int(_checked(cu.cuGraphInstantiate(source, 0))), int(source))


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

    def launch(self, kernel: Kernel, blocks: int, stream: int) -> None:
        function, threads, table, is_early = kernel
        if not is_early:
            _checked(cu.cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, 0, stream, table, 0))
            return
        config = cu.CUlaunchConfig()  # all zeros
        config.gridDimX, config.gridDimY, config.gridDimZ = blocks, 1, 1
        config.blockDimX, config.blockDimY, config.blockDimZ = threads, 1, 1
        config.hStream, config.attrs, config.numAttrs = stream, _early_attributes(), 1
        _checked(cu.cuLaunchKernelEx(config, function, table, 0))

    def build_graph(self, launches: Iterable[tuple[Kernel, int]]) -> tuple[Graph, list[int]]:
        """Kernels, one after another, and their nodes. No stream has a part in making it."""
        source, nodes = _checked(cu.cuGraphCreate(0)), list[Any]()
        with _destroyed_on_failure(source):
            for kernel, blocks in launches:
                last = [] if kernel.is_early else nodes[-1:]
                node = _node_of(kernel, blocks)
                nodes.append(_checked(cu.cuGraphAddKernelNode(source, last, len(last), node)))
                if kernel.is_early:
                    ends = [nodes[-2]], [nodes[-1]]
                    _checked(cu.cuGraphAddDependencies(source, *ends, _early_edges(), 1))
            return _instantiated(source), list(map(int, nodes))

    def begin_capture(self, stream: int) -> None:
        """Until the capture ends, waiting for the whole context fails, in every thread and mode."""
        # In the stricter modes, a collected tensor that frees its memory would spoil the capture.
        mode = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        _checked(cu.cuStreamBeginCapture(stream, mode))

    def last_captured(self, stream: int) -> int | None:
        """The node of the kernel that was just launched into the stream's capture."""
        result = cu.cuStreamGetCaptureInfo(stream)
        return int(result[4][0]) if _checked(result) == 1 else None

    def end_capture(self, stream: int) -> Graph:
        source = _checked(cu.cuStreamEndCapture(stream))
        with _destroyed_on_failure(source):
            return _instantiated(source)

    def update_node(self, graph: Graph, node: int, kernel: Kernel, blocks: int) -> None:
        """Launches of the graph that are enqueued already stay as they were."""
        new = _node_of(kernel, blocks)
        _checked(cu.cuGraphExecKernelNodeSetParams(graph.executable, node, new))

    def launch_graph(self, graph: Graph, stream: int) -> None:
        _checked(cu.cuGraphLaunch(graph.executable, stream))

    def destroy_graph(self, graph: Graph) -> None:
        _checked(cu.cuGraphExecDestroy(graph.executable))
        _checked(cu.cuGraphDestroy(graph.source))
