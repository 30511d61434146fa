"""One OrtEp.

Plugins expect to be asked about one graph, and then to compile it once. Core asks many times and
compiles partition by partition, so each question and each partition gets an instance of its own.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from epkit_api import HOST, Node, ProviderError, ProviderUnavailable, RunError
from epkit_api.toolkit.channels_last import is_image_operator
from epkit_api.toolkit.support import fork_safe
from epkit_bridge.abi import CData, DataLayout, ffi
from epkit_bridge.host import exiting
from epkit_bridge.host.allocators import Allocators
from epkit_bridge.host.answers import Claims, MadeNode
from epkit_bridge.host.computing import NodeName
from epkit_bridge.host.devices import Offer
from epkit_bridge.host.entries.kernels import NO_KERNELS
from epkit_bridge.host.graphs import ShownGraph, ShownModel, ShownNode
from epkit_bridge.host.handles import decoded, encoded, resolved
from epkit_bridge.host.interrupts import deferring_interrupt
from epkit_bridge.host.library import NativeFactory
from epkit_bridge.host.lifetime import release_with
from epkit_bridge.host.settings import Pairs
from epkit_bridge.host.status import check
from epkit_bridge.host.streams import PluginStream
from epkit_bridge.host.transfers import PluginAllocator

_FIRST_TO_STATE_CONCURRENCY = 24


class Kernel(NamedTuple):
    """A compiled group: an OrtNodeComputeInfo, and its state."""

    native: CData
    state: CData
    name: NodeName


class Instance:
    def __init__(
        self, factory: NativeFactory, offers: Sequence[Offer], entries: Mapping[str, str]
    ) -> None:
        self.factory, self.memory = factory, offers[0].memory
        options, out = Pairs(entries), ffi.new("OrtEp**")
        with factory.lock, deferring_interrupt():
            status = factory.native.CreateEp(
                factory.native,
                [offer.hardware.pointer for offer in offers],
                [offer.metadata.pointer for offer in offers],
                len(offers),
                options.pointer,
                factory.logger.pointer,
                out,
            )
        check(status, f"{factory.name} failed to start", ProviderUnavailable)
        if not out[0]:
            raise ProviderUnavailable(f"{factory.name} created no provider")
        if "ep.context_enable" not in entries:  # those serve one compilation
            factory.last_setup = offers, entries
        self._pointer, self._run_options = out[0], Pairs()
        self._kernels: list[Kernel] = []
        self.borrowed: list[object] = [options]
        """What the plugin may point to for as long as it lives."""
        self.allocators = factory.allocators
        if self._native.CreateAllocator:
            create = functools.partial(self._native.CreateAllocator, self._native)
            self.allocators = Allocators(offers, create, factory.lock)
        release: Callable[[], object]
        release = functools.partial(_release, factory, self._native, self._kernels, self.allocators)
        # With a memory of its own, tensors and streams might outlive it.
        if self.memory.info == HOST:
            release = exiting.or_at_exit(release)
        release_with(self, release, self.borrowed)
        if not self._native.Compile:
            raise ProviderUnavailable(NO_KERNELS)
        self._turn = (
            contextlib.nullcontext() if self._runs_concurrently() else fork_safe(threading.Lock())
        )

    @property
    def _native(self) -> CData:
        exiting.stop_if_ended()
        return self._pointer

    @property
    def creates_streams(self) -> bool:
        return bool(self._native.CreateSyncStreamForDevice) and self.factory.has_streams

    @property
    def creates_allocators(self) -> bool:
        return self.allocators is not self.factory.allocators

    def create_stream(self) -> PluginStream | None:
        native, out = self._native, ffi.new("OrtSyncStreamImpl**")
        if self.creates_streams:
            status = native.CreateSyncStreamForDevice(native, self.memory.pointer, out)
            check(status, f"{self.factory.name} failed to create a stream")
        return PluginStream(out[0], self.factory, self) if out[0] else None

    def create_allocator(self) -> PluginAllocator | None:
        native = self.allocators.of(self.memory)
        return PluginAllocator(native, self.memory, self) if native else None

    def wants_channels_last(self, node: Node) -> bool:
        native, out = self._native, ffi.new("int*")
        if native.GetPreferredDataLayout:
            check(native.GetPreferredDataLayout(native, out), "asking for the plugin's layout")
        if out[0] != DataLayout.NHWC:
            return False
        out[0] = -1
        if ask := native.ShouldConvertDataLayoutForOp:
            status = ask(native, encoded(node.domain), encoded(node.op_type), DataLayout.NHWC, out)
            check(status, "asking for the plugin's layout")
        return is_image_operator(node) if out[0] < 0 else bool(out[0])

    def claims(self, model: ShownModel) -> Claims:
        graph, claims = model.whole(), Claims()
        with self.factory.lock, deferring_interrupt():
            status = self._native.GetCapability(self._native, graph.pointer, claims.pointer)
        check(status, f"{self.factory.name} failed to say what it can run")
        return claims

    def compile(self, graphs: Sequence[ShownGraph]) -> tuple[list[Kernel], list[MadeNode]]:
        """A kernel for each graph, and EPContext nodes if the options asked for them."""
        fused = [self._fused_node(graph) for graph in graphs]
        infos = ffi.new("OrtNodeComputeInfo*[]", len(graphs))
        contexts = ffi.new("OrtNode*[]", len(graphs))
        with self.factory.lock, deferring_interrupt():
            status = self._native.Compile(
                self._native,
                [graph.pointer for graph in graphs],
                [node.pointer for node in fused],
                len(graphs),
                infos,
                contexts,
            )
        made = [resolved(pointer, MadeNode) for pointer in contexts if pointer]
        for node in made:
            node.release()
        kernels = [
            Kernel(info, ffi.new("void**"), NodeName(graph.name))
            for info, graph in zip(infos, graphs, strict=True)
            if info
        ]
        self._kernels += kernels
        check(status, f"{self.factory.name} failed to compile")
        if len(kernels) < len(graphs):
            raise ProviderError(f"{self.factory.name} compiled nothing for a group that it claimed")
        return kernels, made

    def start(self, kernel: Kernel) -> None:
        status = kernel.native.CreateState(kernel.native, kernel.name.pointer, kernel.state)
        check(status, f"{self.factory.name} failed to prepare a compiled group")

    def compatibility_info(self, model: ShownModel) -> str:
        ask, graph = self._native.GetCompiledModelCompatibilityInfo, model.whole()
        return decoded(ask(self._native, graph.pointer)) if ask else ""

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        native, options = self._native, self._run_options.pointer
        with self._turn, deferring_interrupt():
            if native.OnRunStart:
                check(native.OnRunStart(native, options), "starting a run", RunError)
            try:
                yield
            finally:
                if native.OnRunEnd:
                    check(native.OnRunEnd(native, options, True), "ending a run", RunError)

    def _fused_node(self, graph: ShownGraph) -> ShownNode:
        inputs, outputs = (tuple(s.value for s in ends) for ends in (graph.inputs, graph.outputs))
        node = Node(graph.name, inputs, outputs, domain=self.factory.name)
        return ShownNode(node, graph.name, len(graph.model.graph.nodes), graph)

    def _runs_concurrently(self) -> bool:
        native, out = self._native, ffi.new("bool*", True)
        can_say = native.ort_version_supported >= _FIRST_TO_STATE_CONCURRENCY
        if can_say and native.IsConcurrentRunSupported:
            check(native.IsConcurrentRunSupported(native, out), "asking about concurrent runs")
        return bool(out[0])


def _release(
    factory: NativeFactory, native: CData, kernels: Sequence[Kernel], allocators: Allocators
) -> None:
    with factory.lock, deferring_interrupt():
        for kernel in kernels:
            if kernel.state[0] and kernel.native.ReleaseState:
                kernel.native.ReleaseState(kernel.native, kernel.state[0])
        if kernels:
            native.ReleaseNodeComputeInfos(
                native, [kernel.native for kernel in kernels], len(kernels)
            )
        if allocators is not factory.allocators:
            allocators.release(factory.native)
        factory.native.ReleaseEp(factory.native, native)
