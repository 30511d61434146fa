"""An engine that starts from stored plans where it can, and stores those that it has to make."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

from epkit.execution.traffic import Traffic
from epkit.loading import Model
from epkit.session.arrangement import Arrangement, Arranger, Target
from epkit.session.engine import Engine
from epkit.session.feeds import Feeds
from epkit.session.plan_store import PlanStore, Restored
from epkit.session.setup import Setup
from epkit_api import Graph, Program, RunContext
from epkit_api.toolkit.specializer import Specializer, Unplanned

if TYPE_CHECKING:
    from epkit.planning.placement import Placement
    from epkit.planning.planner import GraphRunner
    from epkit.planning.record import Record

_MAX_WRITES = 8
"""A model may want a new plan at every run."""


class _RestoredRunner:
    def __init__(self, specializer: Specializer[Program]) -> None:
        self.bind = specializer.bind

    def prepare(self) -> None:
        """Its plans are made."""

    def run(self, inputs: Sequence[Any], context: RunContext) -> Sequence[Any]:
        return self.bind(inputs)(inputs, context)


class _RestoredEngine(Engine):
    """It has no graph, so a run that needs another plan raises Unplanned."""

    def __init__(self, setup: Setup, restored: Restored) -> None:
        self._restored = restored
        super().__init__(setup)

    def run_to(
        self,
        targets: Mapping[int, Target],
        feeds: Mapping[str, Any],
        context: RunContext,
        traffic: Traffic,
        arrange: Arranger = Arrangement,
    ) -> dict[int, Any]:
        if self._restored.may_stop_midway:
            arrange = functools.partial(_repeatable, arrange)
        return super().run_to(targets, feeds, context, traffic, arrange)

    def _runner(self, graph: Graph, fed: frozenset[str], feeds: Feeds) -> "GraphRunner":
        specializer = self._restored.plans.get(fed)
        if specializer is None:
            raise Unplanned
        specializer.admit = feeds.check_shapes
        return cast("GraphRunner", _RestoredRunner(specializer))


class _Unrepeatable(Unplanned):
    """A run that overwrites its inputs could not start over, if it came to lack a plan."""


def _repeatable(
    arrange: Arranger, checker: Feeds, feeds: Mapping[str, Any], targets: Mapping[int, Target]
) -> Arrangement:
    arrangement = arrange(checker, feeds, targets)
    if arrangement.offer and arrangement.offer.lies_on:
        raise _Unrepeatable
    return arrangement


class StoringEngine(Engine):
    """For a session on the fallback alone. It hands all work to the engine that it has reached."""

    def __init__(
        self, store: PlanStore, load: Callable[[], Model], set_up: Callable[[Model], Setup]
    ) -> None:
        self._store, self._load, self._set_up = store, load, set_up
        self.memories, self.needs_traffic = {}, False
        self._writes_left, self._news = _MAX_WRITES, set[bool]()
        store.provider.watch_planning(functools.partial(self._news.add, True))
        self._use(store.next_restored())
        self._write()

    def run(self, feeds: Mapping[str, Any], context: RunContext) -> Sequence[Any]:
        while True:
            engine = self._engine
            try:
                outputs = engine.run(feeds, context)
                break
            except Unplanned:
                pass
            self._move_on(engine)
        if self._news:
            self._write()
        return outputs

    def run_to(
        self,
        targets: Mapping[int, Target],
        feeds: Mapping[str, Any],
        context: RunContext,
        traffic: Traffic,
        arrange: Arranger = Arrangement,
    ) -> dict[int, Any]:
        while True:
            engine = self._engine
            try:
                outputs = engine.run_to(targets, feeds, context, traffic, arrange)
                break
            except Unplanned as lack:
                needs_graph = isinstance(lack, _Unrepeatable)
            self._with_graph() if needs_graph else self._move_on(engine)
        if self._news:
            self._write()
        return outputs

    def foresee(self, feeds: Mapping[str, Any]) -> None:
        self._with_graph().foresee(feeds)

    def record(self) -> "Record":
        return self._with_graph().record()

    def placement(self) -> "Placement":
        known = self._store.placement() if isinstance(self._engine, _RestoredEngine) else None
        if known is None:
            self._store.keep_placement(known := self._with_graph().placement())
        return known

    def whole_model(self) -> Model:
        return self._load() if isinstance(self._engine, _RestoredEngine) else self.setup.model

    def _with_graph(self) -> Engine:
        if isinstance(self._engine, _RestoredEngine):
            self._writes_left = 0  # what is stored lacks nothing
            self._use(None)
        return self._engine

    def _move_on(self, lacking: Engine) -> None:
        if self._engine is lacking:  # or another thread has
            self._use(self._store.next_restored())

    def _use(self, restored: Restored | None) -> None:
        """The engine before lives on until now, so this one shares its packed weights."""
        engine: Engine
        if restored:
            engine = _RestoredEngine(self._set_up(restored.model), restored)
        else:
            engine = Engine(self._set_up(self._load()))
            engine.setup.model.origin.note_checksums()
        self._engine, self.setup = engine, engine.setup

    def _write(self) -> None:
        self._news.clear()
        engine = self._engine
        if self._writes_left > 0 and not isinstance(engine, _RestoredEngine):
            self._writes_left -= 1
            if not self._store.keep(engine):
                self._writes_left = 0
