"""One model on one list of providers. A session makes a new engine when its providers change."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from epkit.loading import Model
from epkit.planning.partitioner import Partitioner
from epkit.planning.placement import Placement
from epkit.planning.planner import GraphRunner
from epkit.providers.registry import registry
from epkit.providers.selection import ActiveProvider, Request, activate
from epkit.session.feeds import Feeds
from epkit.session.interface import with_defaults, with_overrides
from epkit.session.options import GraphOptimizationLevel, SessionOptions
from epkit_api import FallbackFactory, InvalidArgument, ProviderConfig, RunContext
from epkit_api.contract.options import suggestion
from epkit_api.inference import Simplifier

NO_FALLBACK = "session.disable_cpu_ep_fallback"
MAX_REWRITES = "epkit.max_rewrites"

_MAX_FED_SETS = 8


class _Entrance(NamedTuple):
    """The graph for one set of fed initializers."""

    feeds: Feeds
    runner: GraphRunner


class Engine:
    def __init__(self, model: Model, options: SessionOptions, requests: Sequence[Request]) -> None:
        self._model = model
        self.graph = with_overrides(model, options)
        self.providers = _providers(options, requests)
        self._partitioner = Partitioner(self.providers, _simplifier(options), self._pins(options))
        self._plain = self._entrance(frozenset())
        self._plain.runner.prepare()
        self._with_fed: dict[frozenset[str], _Entrance] = {}

    def run(self, feeds: Mapping[str, Any], context: RunContext) -> Sequence[Any]:
        checker, runner = self._entrance_for(feeds) if self._model.defaults else self._plain
        inputs = checker.gather(feeds)
        return runner.bind(inputs)(inputs, context)

    def placement(self) -> Placement:
        return self._plain.runner.record().placement(self._node_types)

    @functools.cached_property
    def _node_types(self) -> dict[str, str]:
        """The operator of each of the model's own nodes. A call of a local function has several."""
        types = {
            s: n.op_type if s == n.name else "function"
            for n in self._model.graph.walk()
            for s in n.sources
        }
        return {**dict.fromkeys(self._model.constant_nodes, "Constant"), **types}

    def _entrance_for(self, feeds: Mapping[str, Any]) -> _Entrance:
        fed = frozenset(name for name in feeds if name in self._model.defaults)
        if not fed:
            return self._plain
        entrance = self._with_fed.get(fed)
        if entrance is None:
            entrance = self._entrance(fed)
            self._with_fed = dict([*self._with_fed.items(), (fed, entrance)][-_MAX_FED_SETS:])
        return entrance

    def _entrance(self, fed: frozenset[str]) -> _Entrance:
        graph = with_defaults(self.graph, self._model, fed)
        feeds = Feeds(graph.inputs)
        return _Entrance(feeds, GraphRunner(graph, self._partitioner, feeds.check_shapes))

    def _pins(self, options: SessionOptions) -> dict[str, str]:
        pins = {}
        for node, provider in options.pins.items():
            if node not in self._node_types:
                hint = suggestion(node, self._node_types)
                raise InvalidArgument(f"the model has no node '{node}' to pin. {hint}")
            names = [a.name for a in self.providers if a.request.entry.answers_to(provider)]
            if not names:
                raise InvalidArgument(f"'{node}' is pinned to {provider}, which the session lacks")
            pins[node] = names[0]
        return pins


def _providers(options: SessionOptions, requests: Sequence[Request]) -> list[ActiveProvider]:
    if options.intra_op_num_threads < 0:
        raise InvalidArgument(
            f"intra_op_num_threads is {options.intra_op_num_threads}, expected 0 or more"
        )
    config = ProviderConfig(
        session_config=dict(options.config_entries),
        threads=options.intra_op_num_threads,
        optimize=options.graph_optimization_level != GraphOptimizationLevel.ORT_DISABLE_ALL,
    )
    active = activate(requests, config)
    if options.is_set(NO_FALLBACK):
        active = [provider for provider in active if not provider.is_fallback]
        if not active:
            raise InvalidArgument(f"{NO_FALLBACK} is set, and the session has no other provider")
    elif not any(provider.is_fallback for provider in active):
        active += activate([Request(registry().fallback)], config)
    return active


def _simplifier(options: SessionOptions) -> Simplifier:
    fallback = registry().fallback.factory
    assert isinstance(fallback, FallbackFactory)
    limit = options.config_entries.get(MAX_REWRITES)
    if limit is not None and not limit.isdecimal():
        raise InvalidArgument(f"the config entry '{MAX_REWRITES}' must be a count, got '{limit}'")
    if options.graph_optimization_level == GraphOptimizationLevel.ORT_DISABLE_ALL:
        limit = "0"
    return Simplifier(
        evaluate=fallback.evaluate, max_rewrites=None if limit is None else int(limit)
    )
