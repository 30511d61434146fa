"""What a session sees in place of an isolated provider. All its tensors are on the host."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from epkit.isolation.child import Child
from epkit.isolation.factories import Whereabouts
from epkit.isolation.mirror import restored
from epkit.isolation.options import Timeouts
from epkit.providers.selection import ActiveProvider, Request
from epkit_api import (
    HOST,
    Capability,
    Compatibility,
    Graph,
    ProfileEvent,
    Program,
    Provider,
    ProviderConfig,
    ProviderDevice,
    ProviderFactory,
    RunContext,
    SavingProvider,
)
from epkit_api.contract.profiling import MAX_EVENTS
from epkit_api.toolkit.worker import Process


def create_isolated(
    request: Request, factory: ProviderFactory, config: ProviderConfig, timeouts: Timeouts
) -> ActiveProvider:
    """The child looks for the devices, unless `config` has some."""
    child = Child(Whereabouts.of(request.entry, factory), config, timeouts)
    with child.turn("starting"):
        devices = [replace(device, memory=HOST) for device in restored(child.traits[0])]
    config, proxy = replace(config, devices=devices), _Factory(factory, child)
    return ActiveProvider(request, proxy, config, proxy.create_provider(config))


class _Factory(ProviderFactory):
    def __init__(self, original: ProviderFactory, child: Child) -> None:
        self.name, self.vendor, self.version = original.name, original.vendor, original.version
        self.api_version, self.options = original.api_version, original.options
        self._child = child

    def create_provider(self, config: ProviderConfig) -> Provider:
        _, static_shapes, saves = self._child.traits
        return (_SavingProvider if saves else _Provider)(self._child, static_shapes)

    def grade_compatibility(self, info: str, devices: Sequence[ProviderDevice]) -> Compatibility:
        return Compatibility(restored(self._child.ask_once("grading a model", "grade", info)))


class _Program:
    """It keeps what it was made from, to make itself again in a new process."""

    def __init__(self, child: Child, partition: Graph, saved: bytes | None = None) -> None:
        self._child, self._partition, self._saved = child, partition, saved
        self._handle, self.note = child.worker.handle(), ""
        with child.turn("compiling" if saved is None else "loading a program") as process:
            self._key_in(process)

    def __call__(self, inputs: Sequence[Any], context: RunContext) -> list[Any]:
        child, profiler = self._child, context.profiler
        with child.turn("running", lambda: context.cancel.is_set) as process:
            request = ["run", self._key_in(process), list(inputs), profiler is not None]
            outputs, events = child.ask(process, request, timeout=child.timeouts.run)
        if profiler and len(profiler.events) < MAX_EVENTS:
            base = profiler.base_timestamp_ns
            for event in map(ProfileEvent._make, events):
                profiler.events.append(event._replace(start_ns=event.start_ns - base))
        return list(outputs)

    def save(self) -> bytes:
        with self._child.turn("saving a program") as process:
            return bytes(self._child.ask(process, ["save", self._key_in(process)]))

    def _key_in(self, process: Process) -> int:
        if not process.holds(self._handle):
            description, made = self._child.describe(process, self._partition)
            request = ["build", self._handle.key, description, self._saved]
            self.note = self._child.ask(process, request, makes=[*made, self._handle])
        return self._handle.key


class _Provider(Provider):
    def __init__(self, child: Child, static_shapes: bool) -> None:
        self._child, self.static_shapes = child, static_shapes

    def get_capability(self, graph: Graph) -> Capability:
        with self._child.turn("claiming nodes") as process:
            description, made = self._child.describe(process, graph)
            claimed, groups, refusals = self._child.ask(process, ["claim", description], makes=made)
        capability, nodes = Capability(), graph.nodes
        for index in claimed:
            capability.claim(nodes[index])
        for group in groups:
            capability.claim_group(nodes[index] for index in group)
        for index, reason in refusals.items():
            capability.refuse(nodes[index], reason)
        return capability

    def compile(self, partition: Graph) -> Program:
        return _Program(self._child, partition)

    def describe(self, program: Program) -> str:
        assert isinstance(program, _Program)
        return "; ".join(filter(None, ["isolated", program.note]))

    def start_profiling(self, base_timestamp_ns: int) -> None:
        self._child.ask_once("starting to profile", "start_profiling", base_timestamp_ns)
        self._child.profile_base_ns = base_timestamp_ns

    def end_profiling(self) -> Sequence[ProfileEvent]:
        events = self._child.ask_once("ending its profile", "end_profiling")
        self._child.profile_base_ns = None
        return list(map(ProfileEvent._make, events))


class _SavingProvider(_Provider, SavingProvider):
    def compatibility_info(self) -> str:
        return str(self._child.ask_once("describing its device", "compatibility_info"))

    def save(self, program: Program) -> bytes:
        assert isinstance(program, _Program)
        return program.save()

    def load(self, partition: Graph, data: bytes) -> Program:
        return _Program(self._child, partition, bytes(data))
