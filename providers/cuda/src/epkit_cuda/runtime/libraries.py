"""The steps that call one of NVIDIA's libraries. Use these with the device's lock and context."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from epkit_api.lowering.plan import Step
from epkit_cuda.nvidia.calls import Convolution, Gemm, Linear, bare
from epkit_cuda.nvidia.cublas import workspace_bytes
from epkit_cuda.runtime.device import Device
from epkit_cuda.step_kinds import CONVOLUTION, GEMM, LINEAR


class Call(NamedTuple):
    """A step at one set of sizes."""

    enqueue: Callable[[Sequence[int], int, int], None]
    """It takes the step's arguments, the stream and the workspace. It may be captured."""
    workspace_bytes: int
    needs_spare: bool = False


def prepared(device: Device, step: Step, sizes: Sequence[int]) -> Call:
    """`sizes` are the step's arguments, with 0 for each address.

    The call depends on nothing but these and the step's kind and details, and is shared by them.
    """
    if step.kind == GEMM:
        multiply = device.cublas.multiply
        return Call(
            lambda arguments, *_: multiply(Gemm(*arguments)), least_workspace(device, [GEMM])
        )
    return (_linear if step.kind == LINEAR else _convolution)(device, sizes)


def open_libraries(device: Device, kinds: Collection[str]) -> None:
    """Raises if one is missing that steps of these kinds call."""
    for kind, name in {GEMM: "cublas", LINEAR: "cublaslt", CONVOLUTION: "cudnn"}.items():
        if kind in kinds:
            getattr(device, name)


def least_workspace(device: Device, kinds: Collection[str]) -> int:
    """The bytes that every run with steps of these kinds needs."""
    return workspace_bytes(device.card.capability) if GEMM in kinds or LINEAR in kinds else 0


def point_at(
    device: Device, kinds: Collection[str], stream: int, workspace: int, nbytes: int
) -> None:
    """Before a run's steps of these kinds, for the handles that keep a stream of their own."""
    if GEMM in kinds:
        device.cublas.use(stream, workspace, nbytes)
    if CONVOLUTION in kinds:
        device.cudnn.use(stream)


def _linear(device: Device, sizes: Sequence[int]) -> Call:
    count, library = len(Linear._fields), device.cublaslt
    linear, nbytes = Linear[int](*sizes[:count]), least_workspace(device, [LINEAR])
    if found := library.prepare(linear):
        return Call(
            lambda arguments, *where: library.multiply(found, arguments[count:], *where), nbytes
        )
    cublas = device.cublas

    def multiply_bare(arguments: Sequence[int], stream: int, workspace: int) -> None:
        cublas.use(stream, workspace, nbytes)
        cublas.multiply(bare(linear, *arguments[count : count + 3]))

    return Call(multiply_bare, nbytes, needs_spare=True)


def _convolution(device: Device, sizes: Sequence[int]) -> Call:
    count, cudnn = len(Convolution._fields), device.cudnn
    convolution = cudnn.prepare(Convolution[int](*sizes[:count]))

    def convolve(arguments: Sequence[int], stream: int, workspace: int) -> None:
        x, filters, y = arguments[count:]
        cudnn.convolve(convolution, x, filters, y, workspace)

    return Call(convolve, convolution.workspace_bytes)
