"""What a plan needs of the libraries, at one set of sizes."""

import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from epkit_api import Array
from epkit_api.lowering.plan import Bound, Lineup, Places, Pointer, Step
from epkit_api.toolkit.columns import picker
from epkit_cuda.runtime.device import Device
from epkit_cuda.runtime.graphs import Graphs
from epkit_cuda.runtime.launching import Arguments, Launcher
from epkit_cuda.runtime.libraries import Call, prepared
from epkit_cuda.step_kinds import KERNELS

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

    def arguments(self, places: Places, workspace: int) -> Arguments:
        return Arguments(self.bound.words(places), self.calls, workspace, self.workspace_bytes)


class Preparer:
    def __init__(
        self, device: Device, functions: Mapping[str, int], *, always_captures: bool
    ) -> None:
        @functools.lru_cache(_MOST_LINEUPS)
        def share_of(lineup: Lineup) -> tuple[Launcher, Graphs, _Calls]:
            launcher = Launcher(device, functions, lineup)
            return launcher, Graphs(launcher, always_captures=always_captures), _Calls(device, lineup)

        self._share_of = share_of

    def __call__(self, bound: Bound) -> Ready:
        launcher, graphs, calls = self._share_of(bound.lineup)
        return Ready(bound, launcher, graphs, *calls.at(bound.offsets))


class _Calls:
    """Those of one lineup. Steps that differ only in their addresses, as layers do, share one."""

    def __init__(self, device: Device, lineup: Lineup) -> None:
        forms = [None if step.kind in KERNELS else _form_of(step) for step in lineup.steps]
        examples = {form: at for at, form in enumerate(forms) if form}
        numbers = {form: number for number, form in enumerate([*examples, None])}
        self._for_each_step = picker([numbers[form] for form in forms])
        steps = [lineup.steps[at] for at in examples.values()]
        self._sizes = [
            (lineup.arguments[at], np.array([not isinstance(a, Pointer) for a in step.arguments]))
            for at, step in zip(examples.values(), steps, strict=True)
        ]

        @functools.lru_cache(_MOST_CALLS * len(steps))
        def call_of(number: int, *sizes: int) -> Call:
            with device.lock, device:
                return prepared(device, steps[number], sizes)

        self._call_of = call_of
        self._none = [None] * len(forms), 0

    def at(self, offsets: Array) -> tuple[Sequence[Call | None], int]:
        """Each step's call, and the bytes of a workspace that serves them all."""
        if not self._sizes:
            return self._none
        calls = [
            self._call_of(number, *(offsets[place] * is_size).tolist())
            for number, (place, is_size) in enumerate(self._sizes)
        ]
        most = max(call.workspace_bytes for call in calls)
        return self._for_each_step([*calls, None]), -(-most // _ALIGNMENT) * _ALIGNMENT


def _form_of(step: Step) -> Hashable:
    sizes = [None if isinstance(item, Pointer) else item for item in step.arguments]
    return step.kind, repr(step.details), *sizes
