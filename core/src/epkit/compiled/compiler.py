"""Getting a partition's program: from its EPContext node, from the cache, or by compiling."""

import contextlib
import time
import warnings
import weakref
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from epkit.compiled import nodes
from epkit.compiled.cache import CompileCache
from epkit.compiled.progress import showing_progress
from epkit.compiled.seal import FORMAT_VERSION, Damaged, Label, seal, unseal
from epkit.loading.external import ExternalData
from epkit.providers.selection import ActiveProvider
from epkit.session.options import SessionOptions
from epkit_api import (
    Compatibility,
    EpkitError,
    Graph,
    InvalidModel,
    Node,
    Program,
    ProviderError,
    SavingProvider,
    Unsupported,
)
from epkit_api.contract.profiling import Profiler
from epkit_api.toolkit.cache_keys import graph_digest

SHARE = "ep.share_ep_contexts"
REFUSE_SUBOPTIMAL = "session.fail_on_suboptimal_compiled_model"


@dataclass(frozen=True, eq=False)
class Compiled:
    program: Program
    note: str
    """How it came about, and whatever its provider has to say of it."""


_shared: weakref.WeakValueDictionary[Hashable, Compiled] = weakref.WeakValueDictionary()


class Compiler:
    def __init__(
        self, options: SessionOptions, external: ExternalData, profiler: Profiler | None
    ) -> None:
        self._options, self._external, self._profiler = options, external, profiler
        self._cache = CompileCache(options.config_entries)

    def compile(self, owner: ActiveProvider, partition: Graph) -> Compiled:
        provider = owner.provider
        with self._working(owner, f"compiling {len(partition.nodes)} nodes"):
            if not isinstance(provider, SavingProvider) or not self._cache.open():
                return _described(owner, provider.compile(partition))
            key = _cache_key(owner, provider, partition)
            if stored := self._cache.get(key):
                # Whatever is wrong with an entry, compiling again is the cure.
                with contextlib.suppress(Exception):
                    label, payload = unseal(stored)
                    if label == _label(owner, provider):
                        return _described(
                            owner, provider.load(partition, payload), "from the cache"
                        )
            program = provider.compile(partition)
            with contextlib.suppress(Unsupported):  # it cannot be stored, but it runs
                self._cache.put(key, seal(_label(owner, provider), provider.save(program)))
            return _described(owner, program)

    def store(self, owner: ActiveProvider, provider: SavingProvider, partition: Graph) -> bytes:
        """The partition, compiled and sealed."""
        with self._working(owner, f"compiling {len(partition.nodes)} nodes"):
            return seal(_label(owner, provider), provider.save(provider.compile(partition)))

    def load(self, owner: ActiveProvider, node: Node) -> Compiled:
        """The program in an EPContext node. It takes the node's inputs, and gives its outputs."""
        provider = owner.provider
        if not isinstance(provider, SavingProvider):
            raise Unsupported(f"{node}: this version of {owner.name} loads no compiled models")
        try:
            label, payload = unseal(nodes.sealed_bytes(node, self._external))
        except Damaged as error:
            raise InvalidModel(f"{node} is damaged: {error}. Compile the model again") from None
        if label.provider != owner.name:
            raise InvalidModel(
                f"{node} says {owner.name}, but holds the bytes of {label.provider!r}"
            )
        self._enforce_grade(owner, node, label)
        key = nodes.stated_checksum(node), owner.factory, repr(owner.config.options)
        shares = self._options.is_set(SHARE)
        compiled = _shared.get(key) if shares else None
        if compiled is None:
            with self._working(owner, "loading a compiled partition"):
                graph = Graph(tuple(node.reads), tuple(node.writes), (node,), node.name)
                compiled = _described(owner, provider.load(graph, payload), "precompiled")
        return _shared.setdefault(key, compiled) if shares else compiled

    def _enforce_grade(self, owner: ActiveProvider, node: Node, label: Label) -> None:
        grade = owner.factory.grade_compatibility(label.compatibility, owner.config.devices)
        made = f"{node} was compiled by {owner.name} for {label.compatibility!r}"
        if grade is Compatibility.EP_UNSUPPORTED:
            raise Unsupported(f"{made}, which cannot run here. Compile the original model again")
        if grade is Compatibility.EP_SUPPORTED_PREFER_RECOMPILATION:
            advice = f"{made}. It runs here, but compiling the original model again would be better"
            if self._options.is_set(REFUSE_SUBOPTIMAL):
                raise Unsupported(f"{advice}, and {REFUSE_SUBOPTIMAL} is set")
            warnings.warn(advice, RuntimeWarning, stacklevel=2)

    @contextlib.contextmanager
    def _working(self, owner: ActiveProvider, what: str) -> Iterator[None]:
        start = time.monotonic_ns()
        try:
            with showing_progress(f"{owner.name} is {what}"):
                yield
        except EpkitError:
            raise
        except Exception as error:
            raise ProviderError(f"{owner.name}: {type(error).__name__}: {error}") from error
        if self._profiler:
            self._profiler.add(what, "compile", start, time.monotonic_ns(), provider=owner.name)


def _described(owner: ActiveProvider, program: Program, origin: str = "") -> Compiled:
    return Compiled(program, "; ".join(filter(None, [origin, owner.provider.describe(program)])))


def _label(owner: ActiveProvider, provider: SavingProvider) -> Label:
    return Label(owner.name, owner.factory.version, provider.compatibility_info())


def _cache_key(owner: ActiveProvider, provider: SavingProvider, partition: Graph) -> str:
    config = owner.config
    session = {k: v for k, v in config.session_config.items() if not k.startswith("epkit.cache")}
    settings = [
        sorted(config.options.items()),
        sorted(session.items()),
        config.threads,
        config.optimize,
    ]
    facts = [FORMAT_VERSION, _label(owner, provider), config.devices, *settings]
    return graph_digest(partition, *map(repr, facts))
