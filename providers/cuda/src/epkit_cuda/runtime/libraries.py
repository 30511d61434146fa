"""The steps that call one of NVIDIA's libraries. Use these with the device's lock and context."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from epkit_api.lowering.plan import Step
from epkit_cuda.nvidia.calls import Convolution, Gemm
from epkit_cuda.nvidia.cublas import workspace_bytes
from epkit_cuda.runtime.device import Device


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
    if step.kind == "gemm":
        multiply = device.cublas.multiply
        return Call(
            lambda arguments, *_: multiply(Gemm(*arguments)),
            workspace_bytes(device.card.capability),
        )
    count, cudnn = len(Convolution._fields), device.cudnn
    convolution = cudnn.prepare(Convolution[int](*sizes[:count]))

    def convolve(arguments: Sequence[int], stream: int, workspace: int) -> None:
        x, filters, y = arguments[count:]
        cudnn.convolve(convolution, x, filters, y, workspace)

    return Call(convolve, convolution.workspace_bytes)


def least_workspace(device: Device, kinds: Collection[str]) -> int:
    """The bytes that every run with steps of these kinds needs."""
    return workspace_bytes(device.card.capability) if "gemm" in kinds else 0


def point_at(
    device: Device, kinds: Collection[str], stream: int, workspace: int, nbytes: int
) -> None:
    """Before a run's steps of these kinds, for the handles that keep a stream of their own."""
    if "gemm" in kinds:
        device.cublas.use(stream, workspace, nbytes)
    if "convolution" in kinds:
        device.cudnn.use(stream)
