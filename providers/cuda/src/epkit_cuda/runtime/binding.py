"""From a plan to numbers: first for the inputs' shapes, and then for one run's addresses."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from epkit_api import Array
from epkit_api.contract.memory import Tensor
from epkit_api.dims import DimTable
from epkit_api.toolkit.memory_plan import MemoryPlan
from epkit_api.toolkit.shape_tensors import ShapeTensors
from epkit_api.toolkit.signature import Signature
from epkit_cuda.nvidia.cublas import workspace_bytes
from epkit_cuda.nvidia.cudnn import Prepared
from epkit_cuda.plan.calls import Convolution
from epkit_cuda.plan.steps import Plan, Pointer, Step
from epkit_cuda.runtime.device import Device
from epkit_cuda.runtime.graphs import Graphs

_ALIGNMENT = 256


class Places(NamedTuple):
    """The addresses that may differ from run to run."""

    scratch: int
    fault: int
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


class Active(NamedTuple):
    """A step that has work at these shapes."""

    step: Step
    work: int
    first: int
    """Where its arguments start among the words."""
    convolution: Prepared | None


@dataclass(frozen=True, eq=False)
class Bound:
    plan: Plan
    steps: Sequence[Active]
    kinds: frozenset[str]
    offsets: Array
    bases: Array
    """For each word, which of the places is added to its offset."""
    outputs: Sequence[tuple[int, ...] | Array]
    """Each one's shape, or the whole of it if it follows from the shapes."""
    workspace_bytes: int
    """The start of the scratch memory is the libraries'. A graph may thus rely on its address."""
    scratch_bytes: int
    graphs: Graphs = field(default_factory=Graphs)

    def words(self, places: Places) -> Array:
        """The arguments of all steps, one after another."""
        addresses = [0, places.scratch, places.fault, *places.inputs, *places.outputs]
        words: Array = self.offsets + np.array(addresses, np.int64)[self.bases]
        return words


class Binder:
    def __init__(self, device: Device, plan: Plan, weights: Sequence[int]) -> None:
        """`weights` holds addresses."""
        self._device, self._plan, table = device, plan, DimTable()
        self._signature = Signature(plan.inputs)
        self._memory = MemoryPlan(plan.scratch, plan.facts.estimate, table, _ALIGNMENT)
        self._work = table.indices([step.work for step in plan.steps])
        self._shapes = [table.indices(value.shape or ()) for value in plan.outputs]
        self._from_shapes = ShapeTensors([v for v in plan.outputs if v.contents is not None])
        self._firsts = np.cumsum([0, *(len(step.arguments) for step in plan.steps)]).tolist()

        arguments = [item for step in plan.steps for item in step.arguments]
        dims = [item.offset if isinstance(item, Pointer) else item for item in arguments]
        self._dims = np.array(table.indices(dims), np.intp)
        self._fixed = np.zeros(len(arguments), np.int64)
        self._bases, self._slots = np.zeros((2, len(arguments)), np.intp)  # 0 stands for none
        for at, item in enumerate(arguments):
            if not isinstance(item, Pointer):
                continue
            if item.home == "weight":
                self._fixed[at] = weights[item.number]
            elif item.home == "scratch":
                self._bases[at], self._slots[at] = 1, 1 + self._memory.slots[item.number]
            else:
                first = {"fault": 2, "input": 3, "output": 3 + len(plan.inputs)}[item.home]
                self._bases[at] = first + item.number
        self._evaluate = table.compile()

    def bind(self, inputs: Sequence[Tensor]) -> Bound | None:
        """None if the plan is not for such inputs."""
        sizes = self._signature.bind(inputs)
        if sizes is None or not self._plan.facts.check(sizes):
            return None
        numbers = self._evaluate(sizes)
        offsets = np.array(numbers, np.int64)[self._dims] + self._fixed
        steps = [
            Active(step, numbers[work], first, self._prepared(step, offsets, first))
            for step, work, first in zip(self._plan.steps, self._work, self._firsts, strict=False)
            if numbers[work]
        ]
        kinds = frozenset(active.step.kind for active in steps)
        needs = [active.convolution.workspace_bytes for active in steps if active.convolution]
        needs.append(workspace_bytes(self._device.card.capability) if "gemm" in kinds else 0)
        workspace = -(-max(needs) // _ALIGNMENT) * _ALIGNMENT
        starts = [workspace + start for start in self._memory.offsets(numbers)]
        offsets += np.array([0, *starts], np.int64)[self._slots]
        whole = iter(self._from_shapes.bind(sizes))
        outputs = [
            tuple(numbers[i] for i in shape) if value.contents is None else next(whole)
            for value, shape in zip(self._plan.outputs, self._shapes, strict=True)
        ]
        return Bound(self._plan, steps, kinds, offsets, self._bases, outputs, workspace, starts[-1])

    def _prepared(self, step: Step, words: Array, first: int) -> Prepared | None:
        if step.kind != "convolution":
            return None
        call = Convolution[int](*words[first : first + len(Convolution._fields)].tolist())
        with self._device.lock, self._device:
            return self._device.cudnn.prepare(call)
