"""From a plan to numbers: first for the inputs' shapes, and then for one run's addresses.

A decoder has new sizes at every token. So each part of a binding is remembered by the few numbers
that it depends on, and those seldom change.
"""

import contextlib
import itertools
import operator
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from epkit_api.contract.memory import Tensor
from epkit_api.dims import Dim, DimTable, Expr
from epkit_api.errors import InvalidArgument
from epkit_api.graph import Array, DType
from epkit_api.lowering.plan.lineup import Lineup, Values
from epkit_api.lowering.plan.steps import Bundle, Plan, Pointer
from epkit_api.toolkit.columns import column, picker, shape_of, where
from epkit_api.toolkit.memory_plan import MemoryPlan
from epkit_api.toolkit.shape_tensors import ShapeTensors
from epkit_api.toolkit.signature import Signature
from epkit_api.toolkit.specializer import MAX_BOUND

_ALIGNMENT = 256
_SMALL_SLOT = 2**20
_MOST_LINEUPS = 32
Ready = TypeVar("Ready")
_Shape = tuple[int, ...]


class Unplanned(InvalidArgument):
    """No plan of a bundle is for these inputs."""


def addresses_of(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> list[int]:
    """Steps never read what is on the host."""
    return column([*inputs, *outputs], "address", 0)


class Bound(NamedTuple):
    """A plan at one set of sizes."""

    plan: Plan
    lineup: Lineup
    numbers: Values
    """The values that are no addresses."""
    scratch_bytes: int
    outputs: Sequence[tuple[int, ...] | Array]
    """Each one's shape, or the whole of it if it follows from the shapes."""
    shapes: Sequence[tuple[int, ...] | None]
    """Those of the outputs that steps write."""
    dtypes: Sequence[DType | None]

    def values(self, scratch: int, fault: int, addresses: Sequence[int]) -> tuple[int, ...]:
        """For one run, whose inputs and outputs have the `addresses`."""
        return (*self.numbers, scratch, fault, *addresses)


class Binder:
    def __init__(self, plan: Plan, weights: Sequence[int]) -> None:
        """`weights` holds addresses."""
        self._plan, self._signature, table = plan, Signature(plan.inputs), DimTable()
        words = (item for step in plan.steps for item in (step.work, *step.arguments))
        dims = (item.offset if isinstance(item, Pointer) else item for item in words)
        table.index(0)
        sizes: dict[Dim, int] = {dim: table.index(dim) for dim in dims if isinstance(dim, Expr)}
        self._count = 1 + len(sizes)
        self._memory = MemoryPlan(plan.scratch, plan.facts.estimate, table, _ALIGNMENT)
        self._buffer_sizes = picker(table.indices([*{buffer.size for buffer in plan.scratch}]))
        self._each_work = table.indices([step.work for step in plan.steps])
        self._works = picker([*{at for at in self._each_work if at < self._count}])
        self._whole = Lineup.of(plan, weights, sizes, self._memory.slots)
        written = [value.shape if value.contents is None else None for value in plan.outputs]
        distinct = [shape for shape in dict.fromkeys(written) if shape is not None]
        self._shapes = [picker(table.indices(shape)) for shape in distinct]
        self._shape_of_each = picker([[*distinct, None].index(shape) for shape in written])
        self._on_host = where(shape is None for shape in written)
        self._from_shapes = ShapeTensors([plan.outputs[index] for index in self._on_host])
        self._evaluate, self._dtypes = table.compile(), [value.dtype for value in plan.outputs]
        self._lineups: dict[Hashable, Lineup] = {}
        self._layout: tuple[Sequence[int] | None, list[int]] = None, []

    def bind(
        self, inputs: Sequence[Tensor], shapes: Sequence[_Shape], in_place: tuple[int, ...]
    ) -> Bound | None:
        """None if the plan is not for such inputs. The outputs `in_place` lie on their inputs."""
        signature = self._signature
        # A program's inputs keep their dtypes, which is why shapes suffice as a key.
        sizes = signature.bind_typed(inputs, shapes) if self._lineups else signature.bind(inputs)
        if sizes is None or not self._plan.facts.check(sizes):
            return None
        numbers = self._evaluate(sizes)
        key = in_place, *map(bool, self._works(numbers))
        lineup = self._lineups.get(key) or self._new_lineup(key, numbers, in_place)
        buffer_sizes, (known, starts) = self._buffer_sizes(numbers), self._layout
        if buffer_sizes != known:
            starts = _steady(self._memory.offsets(numbers))
            self._layout = buffer_sizes, starts
        written = self._shape_of_each([*[tuple(shape(numbers)) for shape in self._shapes], None])
        outputs = written
        if self._on_host:
            outputs = list(written)
            for index, array in zip(self._on_host, self._from_shapes.bind(sizes), strict=True):
                outputs[index] = array
        numbers[self._count :] = starts[:-1]
        return Bound(self._plan, lineup, numbers, starts[-1], outputs, written, self._dtypes)

    def _new_lineup(self, key: Hashable, numbers: list[int], in_place: tuple[int, ...]) -> Lineup:
        has_work = [numbers[at] != 0 for at in self._each_work]
        for pair in self._plan.in_place:
            for index in pair.copies if pair.output in in_place else ():
                has_work[index] = False
        if len(self._lineups) >= _MOST_LINEUPS:
            self._lineups.clear()
        return self._lineups.setdefault(key, self._whole.only(has_work))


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
        self._pairs = [output for output, _ in pairs]
        self._presents, self._pasts = picker(self._pairs), picker([under for _, under in pairs])

    def bind(self, inputs: Sequence[Any], outputs: Sequence[Tensor | None] = ()) -> Ready:
        """With the context's `outputs`, nothing is copied to one that is an input itself."""
        in_place: tuple[int, ...] = ()
        if outputs and self._pairs:
            same = map(operator.is_, self._presents(outputs), self._pasts(inputs))
            in_place = tuple(itertools.compress(self._pairs, same))
        shapes = tuple(map(shape_of, inputs))
        key: tuple[Hashable, ...] = shapes, in_place
        if self._on_host:
            key += tuple(inputs[index].tobytes() for index in self._on_host)
        ready = self._ready.get(key)
        if ready is None:
            ready = self._ready[key] = self._prepare(self._bound(inputs, shapes, in_place))
            if len(self._ready) > MAX_BOUND:
                with contextlib.suppress(KeyError):  # another thread has emptied it
                    self._ready.popitem(last=False)
        return ready

    def _bound(
        self, inputs: Sequence[Any], shapes: Sequence[_Shape], in_place: tuple[int, ...]
    ) -> Bound:
        for binder in self._binders:
            if bound := binder.bind(inputs, shapes, in_place):
                return bound
        raise Unplanned(
            f"the program was not compiled for inputs of the shapes {[*map(list, shapes)]}"
        )


def _steady(starts: Sequence[int]) -> list[int]:
    """With room in each slot, so that one which grows a little moves no other."""
    sizes = map(operator.sub, starts[1:], starts)
    return list(itertools.accumulate(map(_roomy, sizes), initial=0))


def _roomy(size: int) -> int:
    """A power of 2, or up to a sixteenth more if it is large."""
    step = 1 << (size - 1).bit_length() - (5 if size > _SMALL_SLOT else 0)
    return -(-size // step) * step
