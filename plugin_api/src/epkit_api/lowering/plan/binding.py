"""From a plan to numbers: first for the inputs' shapes, and then for one run's addresses."""

import contextlib
import operator
from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Sequence
from itertools import compress
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from epkit_api.contract.memory import Tensor
from epkit_api.dims import DimTable
from epkit_api.errors import InvalidArgument
from epkit_api.graph import Array, DType
from epkit_api.lowering.plan.steps import Bundle, Plan, Pointer, Step
from epkit_api.toolkit.columns import column, picked, shape_of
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
    shapes: Sequence[tuple[int, ...] | None]
    """Those of the outputs that steps write."""
    dtypes: Sequence[DType | None]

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
        self._evaluate, self._dtypes = table.compile(), [value.dtype for value in plan.outputs]

    def bind(self, inputs: Sequence[Tensor], in_place: Collection[int] = ()) -> Bound | None:
        """None if the plan is not for such inputs. The outputs `in_place` lie on their inputs."""
        sizes = self._signature.bind(inputs)
        if sizes is None or not self._plan.facts.check(sizes):
            return None
        numbers = self._evaluate(sizes)
        offsets = np.array(numbers, np.int64)[self._dims] + self._fixed
        starts = self._memory.offsets(numbers)
        offsets += np.array([0, *starts], np.int64)[self._slots]
        works = picked(numbers, self._work)
        for pair in self._plan.in_place:
            for index in pair.copies if pair.output in in_place else ():
                works[index] = 0
        steps = list(compress(zip(self._plan.steps, works, self._firsts, strict=False), works))
        whole = iter(self._from_shapes.bind(sizes))
        outputs = [
            tuple(numbers[i] for i in shape) if value.contents is None else next(whole)
            for value, shape in zip(self._plan.outputs, self._shapes, strict=True)
        ]
        shapes = [shape if isinstance(shape, tuple) else None for shape in outputs]
        return Bound(
            self._plan, steps, offsets, self._bases, outputs, starts[-1], shapes, self._dtypes
        )


class PlanCache(Generic[Ready]):
    """A bundle's plans, bound to the latest shapes. Many threads may use it."""

    def __init__(
        self, bundle: Bundle, weights: Sequence[int], prepare: Callable[[Bound], Ready]
    ) -> None:
        """`weights` holds addresses. `prepare` does the provider's own work for a new shape."""
        self._binders, self._prepare = [Binder(plan, weights) for plan in bundle.plans], prepare
        self._on_host = [i for i, v in enumerate(bundle.plans[0].inputs) if v.contents is not None]
        self._ready: OrderedDict[Hashable, Ready] = OrderedDict()
        pairs = sorted(bundle.in_place)
        self._presents, self._pasts = [pair[0] for pair in pairs], [pair[1] for pair in pairs]

    def bind(self, inputs: Sequence[Any], outputs: Sequence[Tensor | None] = ()) -> Ready:
        """With the context's `outputs`, nothing is copied to one that is an input itself."""
        in_place: tuple[int, ...] = ()
        if outputs:
            same = map(operator.is_, picked(outputs, self._presents), picked(inputs, self._pasts))
            in_place = tuple(compress(self._presents, same))
        read = [inputs[index].tobytes() for index in self._on_host]
        key = (in_place, *map(shape_of, inputs), *read)
        ready = self._ready.get(key)
        if ready is None:
            ready = self._ready.setdefault(key, self._prepare(self._bound(inputs, set(in_place))))
        with contextlib.suppress(KeyError):  # another thread has dropped it
            self._ready.move_to_end(key)
            if len(self._ready) > MAX_BOUND:
                self._ready.popitem(last=False)
        return ready

    def _bound(self, inputs: Sequence[Any], in_place: Collection[int]) -> Bound:
        for binder in self._binders:
            if bound := binder.bind(inputs, in_place):
                return bound
        shapes = list(map(list, map(shape_of, inputs)))
        raise Unplanned(f"the program was not compiled for inputs of the shapes {shapes}")


def _addresses(tensors: Sequence[Tensor]) -> tuple[int, ...]:
    """Steps never read what is on the host."""
    return tuple(column(tensors, "address", 0))
