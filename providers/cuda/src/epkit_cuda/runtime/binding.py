"""What a plan needs of the libraries, at one set of sizes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from epkit_api.lowering.plan import Bound, Step
from epkit_cuda.nvidia.calls import Convolution
from epkit_cuda.nvidia.cublas import workspace_bytes
from epkit_cuda.nvidia.cudnn import Prepared
from epkit_cuda.runtime.device import Device
from epkit_cuda.runtime.graphs import Graphs

_ALIGNMENT = 256


class Active(NamedTuple):
    """A step that has work at these sizes."""

    step: Step
    work: int
    first: int
    """Where its arguments start among the words."""
    convolution: Prepared | None


@dataclass(frozen=True, eq=False)
class Ready:
    bound: Bound
    steps: Sequence[Active]
    kinds: frozenset[str]
    workspace_bytes: int
    """The libraries' memory lies just before the scratch, so a graph may rely on its address."""
    graphs: Graphs = field(default_factory=Graphs)


def made_ready(device: Device, bound: Bound) -> Ready:
    def prepared(step: Step, first: int) -> Prepared | None:
        if step.kind != "convolution":
            return None
        call = Convolution[int](*bound.offsets[first : first + len(Convolution._fields)].tolist())
        with device.lock, device:
            return device.cudnn.prepare(call)

    steps = [Active(step, work, first, prepared(step, first)) for step, work, first in bound.steps]
    kinds = frozenset(active.step.kind for active in steps)
    needs = [active.convolution.workspace_bytes for active in steps if active.convolution]
    needs.append(workspace_bytes(device.card.capability) if "gemm" in kinds else 0)
    return Ready(bound, steps, kinds, -(-max(needs) // _ALIGNMENT) * _ALIGNMENT)
