"""What a plan needs of the libraries, at one set of sizes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from epkit_api.lowering.plan import Bound, Pointer, Step
from epkit_cuda.runtime.device import Device
from epkit_cuda.runtime.graphs import Graphs
from epkit_cuda.runtime.libraries import Call, prepared
from epkit_cuda.step_kinds import KERNELS

_ALIGNMENT = 256


class Active(NamedTuple):
    """A step that has work at these sizes."""

    step: Step
    work: int
    first: int
    """Where its arguments start among the words."""
    call: Call | None


@dataclass(frozen=True, eq=False)
class Ready:
    bound: Bound
    steps: Sequence[Active]
    kinds: frozenset[str]
    workspace_bytes: int
    """The libraries' memory lies just before the scratch, so a graph may rely on its address."""
    graphs: Graphs = field(default_factory=Graphs)


def made_ready(device: Device, bound: Bound) -> Ready:
    def call_of(step: Step, first: int) -> Call | None:
        if step.kind in KERNELS:
            return None
        pairs = zip(step.arguments, bound.offsets[first:].tolist(), strict=False)
        with device.lock, device:
            return prepared(device, step, [0 if isinstance(a, Pointer) else n for a, n in pairs])

    steps = [Active(step, work, first, call_of(step, first)) for step, work, first in bound.steps]
    kinds = frozenset(active.step.kind for active in steps)
    needs = [0, *(active.call.workspace_bytes for active in steps if active.call)]
    return Ready(bound, steps, kinds, -(-max(needs) // _ALIGNMENT) * _ALIGNMENT)
