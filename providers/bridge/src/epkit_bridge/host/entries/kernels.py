"""The context of a run."""

from epkit_bridge.abi import CData, ErrorCode, ffi
from epkit_bridge.host.computing import KernelContext, NodeName
from epkit_bridge.host.devices import Memory
from epkit_bridge.host.dispatch import entry
from epkit_bridge.host.handles import Handle, Refusal
from epkit_bridge.host.settings import Logger
from epkit_bridge.host.tensors import ShownTensor

NO_KERNELS = "it registers a kernel for each operator, and epkit hosts only plugins that compile"


@entry
def CreateKernelRegistry() -> None:
    raise Refusal(ErrorCode.NOT_IMPLEMENTED, NO_KERNELS)


@entry
def CreateCustomOpDomain(name: CData) -> Handle:
    """Plugins declare their own operators as they start. Core needs no declaration of them."""
    return Handle().given()


@entry
def CustomOpDomain_Add(domain: Handle, operator: CData) -> None:
    return None


@entry
def NodeComputeContext_NodeName(context: NodeName) -> str:
    return context.name


@entry
def KernelContext_GetInputCount(context: KernelContext) -> int:
    return len(context.inputs)


@entry
def KernelContext_GetOutputCount(context: KernelContext) -> int:
    return len(context.outputs)


@entry
def KernelContext_GetInput(context: KernelContext, index: int) -> ShownTensor | None:
    return context.inputs[index] if index < len(context.inputs) else None


@entry
def KernelContext_GetOutput(
    context: KernelContext, index: int, sizes: CData, rank: int
) -> ShownTensor:
    return context.output(index, tuple([sizes[i] for i in range(rank)]))


@entry
def KernelContext_GetGPUComputeStream(context: KernelContext) -> CData:
    return ffi.cast("void*", context.run.stream.handle if context.run.stream else 0)


@entry
def KernelContext_GetLogger(context: KernelContext) -> Logger:
    return context.logger


@entry
def KernelContext_GetAllocator(context: KernelContext, memory: Memory) -> CData:
    return context.allocator_for(memory)


@entry
def KernelContext_GetScratchBuffer(context: KernelContext, memory: Memory, nbytes: int) -> CData:
    """The plugin frees it, through the same memory's allocator."""
    allocator = context.allocator_for(memory)
    return allocator.Alloc(allocator, nbytes) if nbytes else None


@entry
def KernelContext_ParallelFor(
    context: KernelContext, task: CData, count: int, batches: int, data: CData
) -> None:
    for index in range(count):
        task(data, index)
