"""From a plan to numbers: first for the inputs' shapes, and then for one run's addresses."""

import contextlib
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from epkit_api.contract.memory import DeviceTensor, Tensor
from epkit_api.dims import DimTable
from epkit_api.errors import InvalidArgument
from epkit_api.graph import Array
from epkit_api.lowering.plan.steps import Bundle, Plan, Pointer, Step
from epkit_api.toolkit.memory_plan import MemoryPlan
from epkit_api.toolkit.shape_tensors import ShapeTensors
from epkit_api.toolkit.signature import Signature
from epkit_api.toolkit.specializer import MAX_BOUND

_ALIGNMENT = 256
Ready = TypeVar("Ready")


class Unplanned(InvalidArgument):
    """No plan of a bundle is for these inputs."""


class Places(NamedTuple):
    """The addresses that may differ from run to run."""

    scratch: int
    fault: int
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]

    @classmethod
    def of(
        cls, scratch: int, fault: int, inputs: Sequence[Tensor], outputs: Sequence[Tensor]
    ) -> "Places":
        return cls(scratch, fault, _addresses(inputs), _addresses(outputs))


class Bound(NamedTuple):
    """A plan at one set of sizes."""

    plan: Plan
    steps: Sequence[tuple[Step, int, int]]
    """Those that have work, each with that and with where its arguments start among the words."""
    offsets: Array
    bases: Array
    """For each word, which of the places is added to its offset."""
    outputs: Sequence[tuple[int, ...] | Array]
    """Each one's shape, or the whole of it if it follows from the shapes."""
    scratch_bytes: int

    def words(self, places: Places) -> Array:
        """The arguments of all steps, one after another."""
        addresses = [0, places.scratch, places.fault, *places.inputs, *places.outputs]
        words: Array = self.offsets + np.array(addresses, np.int64)[self.bases]
        return words


class Binder:
    def __init__(self, plan: Plan, weights: Sequence[int]) -> None:
        """`weights` holds addresses."""
        self._plan, table = plan, DimTable()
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
        starts = self._memory.offsets(numbers)
        offsets += np.array([0, *starts], np.int64)[self._slots]
        steps = [
            (step, numbers[work], first)
            for step, work, first in zip(self._plan.steps, self._work, self._firsts, strict=False)
            if numbers[work]
        ]
        whole = iter(self._from_shapes.bind(sizes))
        outputs = [
            tuple(numbers[i] for i in shape) if value.contents is None else next(whole)
            for value, shape in zip(self._plan.outputs, self._shapes, strict=True)
        ]
        return Bound(self._plan, steps, offsets, self._bases, outputs, starts[-1])


class PlanCache(Generic[Ready]):
    """A bundle's plans, bound to the latest shapes. Many threads may use it."""

    def __init__(
        self, bundle: Bundle, weights: Sequence[int], prepare: Callable[[Bound], Ready]
    ) -> None:
        """`weights` holds addresses. `prepare` does the provider's own work for a new shape."""
        self._binders, self._prepare = [Binder(plan, weights) for plan in bundle.plans], prepare
        self._on_host = [i for i, v in enumerate(bundle.plans[0].inputs) if v.contents is not None]
        self._ready: OrderedDict[Hashable, Ready] = OrderedDict()

    def bind(self, inputs: Sequence[Any]) -> Ready:
        read = [inputs[index].tobytes() for index in self._on_host]
        key = (*[item.shape for item in inputs], *read)
        ready = self._ready.get(key)
        if ready is None:
            ready = self._ready.setdefault(key, self._prepare(self._bound(inputs)))
        with contextlib.suppress(KeyError):  # another thread has dropped it
            self._ready.move_to_end(key)
            if len(self._ready) > MAX_BOUND:
                self._ready.popitem(last=False)
        return ready

    def _bound(self, inputs: Sequence[Any]) -> Bound:
        for binder in self._binders:
            if bound := binder.bind(inputs):
                return bound
        shapes = [list(item.shape) for item in inputs]
        raise Unplanned(f"the program was not compiled for inputs of the shapes {shapes}")


def _addresses(tensors: Sequence[Tensor]) -> tuple[int, ...]:
    """Steps never read what is on the host."""
    return tuple([item.address if isinstance(item, DeviceTensor) else 0 for item in tensors])
