"""The real provider, in the child. Each public method answers one kind of request."""

import functools
import json
import weakref
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from epkit.execution.guard import guarded
from epkit.execution.placed import context_for, input_memories, placed
from epkit.execution.traffic import Traffic, TrafficContext
from epkit.isolation.factories import Whereabouts
from epkit.isolation.mirror import flattened, rebuilt, restored
from epkit.providers.registry import Entry
from epkit.providers.selection import Request, create_in_process
from epkit_api import (
    HOST,
    CancelFlag,
    Capability,
    Graph,
    Node,
    ProfileEvent,
    Program,
    ProviderError,
    SavingProvider,
)
from epkit_api.contract.profiling import Profiler
from epkit_api.toolkit.worker import Call


class _Kept(NamedTuple):
    own: Program
    checked: Program


class Hosted:
    def __init__(self, call: Call, whereabouts: Sequence[Any], config: object) -> None:
        factory = Whereabouts(*whereabouts).find()
        request = Request(Entry(factory.name, type(factory).__module__, factory))
        self._call, self._active = call, create_in_process(request, factory, restored(config))
        self._provider = self._active.provider
        self._offered: weakref.WeakSet[Node] = weakref.WeakSet()

    def traits(self) -> list[object]:
        provider = self._provider
        devices = flattened(self._active.config.devices)
        return [devices, provider.static_shapes, isinstance(provider, SavingProvider)]

    def claim(self, description: list[Any]) -> list[object]:
        """The answer by the nodes' positions."""
        graph = rebuilt(description, self._call)
        capability = self._capability(graph)
        index = {node: position for position, node in enumerate(graph.nodes)}
        if not capability.claimed <= index.keys():
            raise ProviderError(f"{self._active.name} claimed a node that it was not offered")
        return [
            [index[node] for node in capability.claimed],
            [[index[node] for node in group] for group in capability.groups],
            {index[node]: why for node, why in capability.refusals.items() if node in index},
        ]

    def build(self, key: int, description: list[Any], saved: bytes | None) -> str:
        """Compile or load a program, and describe it."""
        partition = rebuilt(description, self._call)
        if saved is not None:
            program = self._saving.load(partition, saved)
        else:
            # After a restart: a provider may compile from what it noted while claiming.
            if not all(node in self._offered for node in partition.nodes):
                self._capability(partition)
            program = self._provider.compile(partition)
        checked = guarded(self._active.name, partition, program, self._provider.memory)
        memories = input_memories(self._active, partition, program)
        self._call.objects[key] = _Kept(program, placed(self._active, partition, memories, checked))
        return self._provider.describe(program)

    def run(self, key: int, inputs: list[Any], is_profiled: bool) -> list[object]:
        """The outputs on the host, and the events that the program added, since the epoch."""
        cancel, profiler = CancelFlag(), Profiler() if is_profiled else None
        self._call.on_cancel(functools.partial(setattr, cancel, "is_set", True))
        memory = self._active.memory
        with Traffic({memory: self._provider.stream} if memory else None) as traffic:
            context = TrafficContext(cancel=cancel, profiler=profiler, traffic=traffic)
            shown = context_for(self._active, context)
            self._provider.on_run_start(shown)
            try:
                results = self._call.objects[key].checked(inputs, context)
            finally:
                self._provider.on_run_end(shown)
            outputs = traffic.fetch(results, [HOST] * len(results))
        events = _plain(profiler.events, profiler.base_timestamp_ns) if profiler else []
        return [outputs, events]

    def save(self, key: int) -> bytes:
        return self._saving.save(self._call.objects[key].own)

    def compatibility_info(self) -> str:
        return self._saving.compatibility_info()

    def grade(self, info: str) -> object:
        active = self._active
        return flattened(active.factory.grade_compatibility(info, active.config.devices))

    def start_profiling(self, base_timestamp_ns: int) -> None:
        self._provider.start_profiling(base_timestamp_ns)

    def end_profiling(self) -> list[ProfileEvent]:
        return _plain(self._provider.end_profiling(), 0)

    @property
    def _saving(self) -> SavingProvider:
        assert isinstance(self._provider, SavingProvider)
        return self._provider

    def _capability(self, graph: Graph) -> Capability:
        self._offered.update(graph.nodes)
        capability = self._provider.get_capability(graph)
        if not isinstance(capability, Capability):
            raise TypeError(f"get_capability must return a Capability, not {capability!r}")
        return capability


def _plain(events: Iterable[ProfileEvent], shift_ns: int) -> list[ProfileEvent]:
    """Details may be any objects, which a trace shows as text."""
    return [
        event._replace(
            start_ns=event.start_ns + shift_ns,
            details=json.loads(json.dumps(dict(event.details), default=str)),
        )
        for event in events
    ]
