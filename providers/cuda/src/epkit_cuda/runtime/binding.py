"""What a plan needs of the libraries, at one set of sizes."""

import functools
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

from epkit_api.lowering.plan import Bound, Lineup, Pointer, Step, Values
from epkit_api.toolkit.columns import picker, where
from epkit_cuda.runtime.device import Device
from epkit_cuda.runtime.graphs import Graphs
from epkit_cuda.runtime.launching import Launcher
from epkit_cuda.runtime.libraries import Call, prepared
from epkit_cuda.step_kinds import KERNELS, SPARE_KERNEL

_ALIGNMENT = 256
_MOST_CALLS = 1024
_MOST_LINEUPS = 32


class Ready(NamedTuple):
    bound: Bound
    launcher: Launcher
    graphs: Graphs
    calls: Sequence[Call | None]
    workspace_bytes: int
    """The libraries' memory lies just before the scratch."""


class Preparer:
    def __init__(
        self, device: Device, functions: Mapping[str, int], *, always_captures: bool
    ) -> None:
        @functools.lru_cache(_MOST_LINEUPS)
        def course_of(calls: _Calls, *needs_spare: bool) -> _Course:
            spares = {at + 1 for at, n in calls.numbers.items() if needs_spare[n]}
            steps = enumerate(calls.lineup.steps)
            flags = [step.kind != SPARE_KERNEL or at in spares for at, step in steps]
            launcher = Launcher(device, functions, calls.lineup.only(flags))
            numbers = [calls.numbers.get(at, len(needs_spare)) for at in where(flags)]
            graphs = Graphs(launcher, always_captures=always_captures)
            return _Course(launcher, graphs, picker(numbers))

        self._course_of = course_of
        self._calls_of = functools.lru_cache(_MOST_LINEUPS)(functools.partial(_Calls, device))

    def __call__(self, bound: Bound) -> Ready:
        known = self._calls_of(bound.lineup)
        if not known.numbers:
            launcher, graphs, _ = self._course_of(known)
            return Ready(bound, launcher, graphs, known.none, 0)
        calls = known.at(bound.numbers)
        launcher, graphs, spread = self._course_of(known, *[call.needs_spare for call in calls])
        workspace = -(-max([call.workspace_bytes for call in calls]) // _ALIGNMENT) * _ALIGNMENT
        return Ready(bound, launcher, graphs, spread([*calls, None]), workspace)


class _Course(NamedTuple):
    """A lineup without the spare kernels that it does not need."""

    launcher: Launcher
    graphs: Graphs
    spread: Callable[[Sequence[Call | None]], Sequence[Call | None]]
    """Each step's call, from the distinct calls and a None after them."""


class _Calls:
    """Those of one lineup. Steps that differ only in their addresses, as layers do, share one."""

    def __init__(self, device: Device, lineup: Lineup) -> None:
        self.lineup, steps = lineup, enumerate(lineup.steps)
        forms = {at: _form_of(step) for at, step in steps if step.kind not in KERNELS}
        examples = {form: at for at, form in forms.items()}
        numbers = {form: number for number, form in enumerate(examples)}
        self.numbers = {at: numbers[form] for at, form in forms.items()}
        """For each step that makes a call, which of the distinct ones."""
        self.none = [None] * len(lineup.steps)
        self._examples = [(at, *_sizes_of(lineup, at)) for at in examples.values()]

        @functools.lru_cache(_MOST_CALLS * len(examples))
        def call_of(at: int, constants: tuple[int, ...], *varying: int) -> Call:
            sizes = list(map(operator.add, constants, varying))
            with device.lock, device:
                return prepared(device, lineup.steps[at], sizes)

        self._call_of = call_of

    def at(self, numbers: Values) -> list[Call]:
        return [self._call_of(at, fixed, *pick(numbers)) for at, fixed, pick in self._examples]


def _sizes_of(lineup: Lineup, at: int) -> tuple[tuple[int, ...], Callable[[Values], Values]]:
    """A step's arguments with 0 for each address, as constants and as the values to add."""
    place, arguments = lineup.arguments[at], lineup.steps[at].arguments
    is_size = [not isinstance(item, Pointer) for item in arguments]
    constants, terms = (row[place] * is_size for row in (lineup.constants, lineup.terms[0]))
    return tuple(constants.tolist()), picker(terms.tolist())


def _form_of(step: Step) -> Hashable:
    sizes = [None if isinstance(item, Pointer) else item for item in step.arguments]
    return step.kind, repr(step.details), *sizes
