"""A session's plans, in the compile cache or at the end of its model's file.

An entry is used only once all that it was made from is found unchanged: the code, the settings,
and every byte of the model that was read.
"""

import contextlib
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import xxhash

from epkit.execution.storable_plan import StorablePlan
from epkit.loading import Model, OpenFiles
from epkit.loading.model import Origin
from epkit.loading.storage import Range, Storage
from epkit.programs.fingerprint import fingerprint
from epkit.programs.pickling import pickled, unpickled
from epkit.providers.registry import registry
from epkit.providers.selection import ActiveProvider
from epkit.session.engine import Engine
from epkit.session.options import GraphOptimizationLevel, SessionOptions
from epkit.session.process import settings
from epkit.session.setup import folding_evaluate
from epkit_api import Graph, Program, RestoringProvider
from epkit_api.collection import paused_collection
from epkit_api.storing import storable
from epkit_api.toolkit.compile_cache import CompileCache
from epkit_api.toolkit.specializer import Specializer

if TYPE_CHECKING:
    from epkit.planning.placement import Placement
    from epkit_api.inference import Evaluate

TRUST, TRUST_VARIABLE = "epkit.trust_plans", "EPKIT_TRUST_PLANS"

MAX_ENTRIES = 3
"""For one model and its settings. Each has the plans of one process, which may have met other
shapes than the next one does."""

_CHECKSUM_BYTES = 16

Plans = Mapping[frozenset[str], Specializer[Program]]
"""For each set of initializers that runs have fed."""


class Restored(NamedTuple):
    model: Model
    """Its graph has only its inputs."""
    plans: Plans
    may_stop_midway: bool
    """Whether a run can find that it lacks a plan after it has begun to write."""


@storable
class _Entry(NamedTuple):
    conditions: str
    files: Mapping[str, tuple[int, Mapping[Range, int]]]
    """The size and the checksums of each, by its location. That of the model's own is empty."""
    may_stop_midway: bool
    body: bytes


class PlanStore:
    """Plans are `portable` if they serve every copy of this build, and not just this one."""

    def __init__(
        self, files: OpenFiles, options: SessionOptions, owner: ActiveProvider, variant: str = ""
    ) -> None:
        """`variant` tells apart the graphs that are made of one file."""
        assert isinstance(owner.provider, RestoringProvider)
        self._files, self._options, self._owner, self._variant = files, options, owner, variant
        self.provider = owner.provider
        kinds = *type(owner.factory).__mro__, *type(owner.provider).__mro__
        tops = {kind.__module__.partition(".")[0] for kind in kinds}
        self._packages = sorted(tops - sys.stdlib_module_names)
        python = ".".join(map(str, sys.version_info[:2]))
        compatibility = f"{self.provider.plans_info()}; Python {python}; numpy {np.__version__}"
        self._label = owner.name, owner.factory.version, compatibility
        self._cache = CompileCache(options.config_entries, is_quiet=True)
        self._custom = _custom_operators()
        self._process = settings.seed is None, self._custom
        """What the process has set. A seeded generator is never stored, so no seed need be."""
        self._untried = [*range(MAX_ENTRIES)]
        self._in_use = b""
        """The checksum of the entry that was last restored or written."""
        self._slot = 0
        """Where to write: the first place in the cache that holds nothing of use, or the last."""

    def next_restored(self) -> Restored | None:
        """Stored plans that are still right and have not been tried, with their weights packed."""
        attached, self._files.attachment = self._files.attachment, None
        if attached and (found := self._opened(self._if_trusted(attached), portable=True)):
            return found
        untried, self._untried = self._untried, []
        if not untried or not self._has_cache():
            return None
        self._slot = untried[0]
        if found := self._opened(self._get(self._key()), portable=False):
            self._untried = untried[1:]
        return found

    def keep(self, engine: Engine) -> bool:
        """Put the engine's plans in the cache, if they can be stored."""
        data = self._has_cache() and self._stored(engine, portable=False)
        if data:
            self._put(self._key(), data)
            self._in_use = _checksum(data)
        return bool(data)

    def placement(self) -> "Placement | None":
        """That of the plans in use. It is stored beside them only once somebody has asked."""
        data = self._has_cache() and self._get(("placement", self._in_use))
        return unpickled(data, {}, ["epkit.planning"]) if data else None

    def keep_placement(self, placement: "Placement") -> None:
        if self._in_use and self._has_cache():
            self._put(("placement", self._in_use), pickled(placement, {}).data)

    def portable(self, engine: Engine) -> bytes | None:
        """The engine's plans, sealed for a compiled model. This user's sessions will trust them."""
        from epkit.programs.seal import Label, checksum_of, seal

        data = self._stored(engine, portable=True)
        sealed = data and seal(Label(*self._label), data)
        if sealed and self._cache.open():
            self._put(("trusted", checksum_of(sealed)), checksum_of(sealed).encode())
        return sealed

    def _get(self, key: object) -> bytes | None:
        """The cache is private, so its checksums need only find damage. SHA-256 would cost 3 ms."""
        entry = self._cache.get(_name_of(key)) or b""
        checksum, data = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
        return data if checksum == _checksum(data) else None

    def _put(self, key: object, data: bytes) -> None:
        self._cache.put_small(_name_of(key), _checksum(data) + data)

    def _has_cache(self) -> bool:
        """A model given as bytes is never written to the disk, even in part."""
        return self._files.path is not None and self._cache.open()

    def _if_trusted(self, sealed: bytes) -> bytes | None:
        """A plan tells kernels where to write, so a stranger's could take over the process."""
        from epkit.programs.seal import Damaged, checksum_of, unseal

        checksum = checksum_of(sealed)
        if TRUST in self._options.config_entries:
            is_trusted = self._options.is_set(TRUST)
        else:
            is_trusted = os.environ.get(TRUST_VARIABLE) == "1" or (
                self._cache.open() and self._get(("trusted", checksum)) == checksum.encode()
            )
        with contextlib.suppress(Damaged):
            return unseal(sealed)[1] if is_trusted else None
        return None

    def _stored(self, engine: Engine, *, portable: bool) -> bytes | None:
        model, plans = engine.setup.model, engine.plans()
        evaluate = engine.setup.partitioner.simplifier.evaluate
        if self._custom and any((n.domain, n.op_type) in self._custom for n in model.graph.walk()):
            return None  # nothing tells whether the user's function is still the same
        with contextlib.suppress(Exception), paused_collection():  # then the next start plans too
            conditions = self._conditions(portable)
            storages = self._files.storages(model.origin.data_locations)
            graph = Graph(model.graph.inputs, (), (), model.graph.name)
            outline = {**vars(model), "graph": graph, "constant_nodes": ()}
            del outline["path"], outline["origin"]
            body, members = pickled(
                (outline, model.graph.metadata, plans), self._surroundings(storages, evaluate)
            )
            files = {name: (s.size, s.known_checksums()) for name, s in storages.items()}
            entry = _Entry(conditions, files, _may_stop_midway(members, plans), body)
            return pickled(entry, {}).data
        return None

    def _opened(self, data: bytes | None, *, portable: bool) -> Restored | None:
        if data is None:
            return None
        with contextlib.suppress(Exception), paused_collection():  # planning is the cure for all
            entry = unpickled(data, {}, ())
            if entry.conditions == self._conditions(portable) and (found := self._checked(entry)):
                self._in_use = _checksum(data)
                return found
        return None

    def _checked(self, entry: _Entry) -> Restored | None:
        locations = frozenset(filter(None, entry.files))
        storages = self._files.storages(locations)
        if any(storages[name].size != size for name, (size, _) in entry.files.items()):
            return None
        surroundings = self._surroundings(storages, folding_evaluate(self._options))
        with self.provider.restoring():
            packages = "epkit.loading", *self._packages
            outline, metadata, plans = unpickled(entry.body, surroundings, packages)
        # Packing has taken most of the checksums, as it read the weights.
        if not all(storages[name].holds(sums) for name, (_, sums) in entry.files.items()):
            return None
        origin = Origin(self._files.checksums, {}, locations)
        outline["graph"] = replace(outline["graph"], metadata=metadata)
        model = Model(**outline, path=self._files.path, origin=origin)
        return Restored(model, plans, entry.may_stop_midway)

    def _surroundings(
        self, storages: Mapping[str, Storage], evaluate: "Evaluate"
    ) -> dict[str, object]:
        return {
            **{f"file {name}": storage for name, storage in storages.items()},
            **{f"own {name}": item for name, item in self.provider.surroundings().items()},
            "owner": self._owner,
            "evaluate": evaluate,
        }

    def _conditions(self, portable: bool) -> str:
        code = fingerprint("epkit", *self._packages, by_contents=portable)
        return f"{code} {self._label} {self._settings(portable)}"

    def _settings(self, portable: bool) -> str:
        """A portable plan was made with no overrides, so it suits any."""
        options, own = self._options, "epkit." if portable else ""
        config = {
            key: value
            for key, value in options.config_entries.items()
            if key.startswith(own) and not key.startswith(("epkit.cache", TRUST))
        }
        sizes = () if portable else (options.dimensions_by_name, options.dimensions_by_denotation)
        tables = [sorted(table.items()) for table in (config, self._owner.config.options, *sizes)]
        is_plain = options.graph_optimization_level == GraphOptimizationLevel.ORT_DISABLE_ALL
        return ascii([self._variant, is_plain, *tables, *self._process])

    def _key(self) -> object:
        installed = [(e.name, e.factory and e.factory.version) for e in registry().entries]
        return (
            __file__,
            installed,
            self._label,
            self._settings(False),
            self._files.place,
            self._slot,
        )


def may_store(options: SessionOptions) -> bool:
    """Whether the model's files and the settings say all that its plans depend on."""
    return not (options.initializers or options.external_data or options.pins)


def can_restore(providers: Sequence[ActiveProvider]) -> bool:
    return all(a.is_fallback and isinstance(a.provider, RestoringProvider) for a in providers)


def _custom_operators() -> list[tuple[str, str]]:
    module = sys.modules.get("epkit_api.toolkit.custom_operators")  # or else none is defined
    return module.custom_operator_names() if module else []


def _checksum(data: bytes) -> bytes:
    return xxhash.xxh3_128_digest(data)


def _name_of(key: object) -> str:
    return _checksum(ascii(key).encode()).hex().zfill(64)


def _may_stop_midway(members: Mapping[type, Sequence[Any]], plans: Plans) -> bool:
    """Only the Specializers of the whole graph and of its first partition are asked up front."""
    first_programs = [plan.calls[0].direct for plan in members[StorablePlan] if plan.calls]
    up_front = [*plans.values(), *(getattr(p, "specializer", None) for p in first_programs)]
    return any(each not in up_front and not each.is_complete for each in members[Specializer])
