"""A session's plans, in the compile cache or at the end of its model's file.

An entry is used only once all that it was made from is found unchanged: the code, the settings,
and every byte of the model that was read.
"""

import contextlib
import hashlib
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from epkit.loading import Model, OpenFiles
from epkit.loading.model import Origin
from epkit.loading.storage import Range, Storage
from epkit.programs.fingerprint import fingerprint
from epkit.programs.pickling import pickled, unpickled
from epkit.programs.seal import Label, checksum_of, seal, unseal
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
        self._label = Label(owner.name, owner.factory.version, compatibility)
        self._cache = CompileCache(options.config_entries, is_quiet=True)
        self._custom = _custom_operators()
        self._process = settings.seed is None, self._custom
        """What the process has set. A seeded generator is never stored, so no seed need be."""
        self._untried = [*range(MAX_ENTRIES)]
        self._in_use = ""
        """The checksum of the entry that was last restored or written."""
        self._slot = 0
        """Where to write: the first place in the cache that holds nothing of use, or the last."""

    def next_restored(self) -> Restored | None:
        """Stored plans that are still right and have not been tried, with their weights packed."""
        attached, self._files.attachment = self._files.attachment, None
        if attached and self._trusts(attached) and (found := self._opened(attached, portable=True)):
            return found
        untried, self._untried = self._untried, []
        if not untried or not self._has_cache():
            return None
        self._slot = untried[0]
        data = self._cache.get(self._key())
        if found := self._opened(data, portable=False) if data else None:
            self._untried = untried[1:]
        return found

    def keep(self, engine: Engine) -> bool:
        """Put the engine's plans in the cache, if they can be stored."""
        data = self._has_cache() and self._sealed(engine, portable=False)
        if data:
            self._cache.put_small(self._key(), data)
            self._in_use = checksum_of(data)
        return bool(data)

    def placement(self) -> "Placement | None":
        """That of the plans in use. It is stored beside them only once somebody has asked."""
        with contextlib.suppress(Exception):
            data = self._has_cache() and self._cache.get(_key_beside(self._in_use, "placement"))
            return unpickled(unseal(data)[1], {}, ["epkit.planning"]) if data else None
        return None

    def keep_placement(self, placement: "Placement") -> None:
        if self._in_use and self._has_cache():
            data = seal(self._label, pickled(placement, {}).data)
            self._cache.put_small(_key_beside(self._in_use, "placement"), data)

    def portable(self, engine: Engine) -> bytes | None:
        """The engine's plans, for a compiled model. This user's sessions will trust them."""
        data = self._sealed(engine, portable=True)
        if data and self._cache.open():
            self._cache.put_small(_key_beside(checksum_of(data), "trusted"), b"trusted")
        return data

    def _has_cache(self) -> bool:
        """A model given as bytes is never written to the disk, even in part."""
        return self._files.path is not None and self._cache.open()

    def _trusts(self, sealed: bytes) -> bool:
        """A plan tells kernels where to write, so a stranger's could take over the process."""
        if TRUST in self._options.config_entries:
            return self._options.is_set(TRUST)
        if os.environ.get(TRUST_VARIABLE) == "1":
            return True
        return self._cache.open() and bool(
            self._cache.get(_key_beside(checksum_of(sealed), "trusted"))
        )

    def _sealed(self, engine: Engine, *, portable: bool) -> bytes | None:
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
            body, counts = pickled(
                (outline, model.graph.metadata, plans), self._surroundings(storages, evaluate)
            )
            files = {name: (s.size, s.known_checksums()) for name, s in storages.items()}
            entry = _Entry(conditions, files, _has_later_plans(counts, plans), body)
            return seal(self._label, pickled(entry, {}).data)
        return None

    def _opened(self, data: bytes, *, portable: bool) -> Restored | None:
        with contextlib.suppress(Exception), paused_collection():  # planning is the cure for all
            label, payload = unseal(data)
            if label == self._label:
                entry = unpickled(payload, {}, ())
                is_right = entry.conditions == self._conditions(portable)
                if is_right and (restored := self._checked(entry)):
                    self._in_use = checksum_of(data)
                    return restored
        return None

    def _checked(self, entry: _Entry) -> Restored | None:
        locations = frozenset(filter(None, entry.files))
        storages = self._files.storages(locations)
        if any(storages[name].size != size for name, (size, _) in entry.files.items()):
            return None
        surroundings = self._surroundings(storages, folding_evaluate(self._options))
        with self.provider.restoring():
            packages = "epkit.execution", "epkit.loading", *self._packages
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
        return f"{code} {self._settings(portable)}"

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

    def _key(self) -> str:
        installed = [(e.name, e.factory and e.factory.version) for e in registry().entries]
        facts = __file__, installed, self._label, self._settings(False), self._files.place
        return hashlib.sha256(ascii((*facts, self._slot)).encode()).hexdigest()


def may_store(options: SessionOptions) -> bool:
    """Whether the model's files and the settings say all that its plans depend on."""
    return not (options.initializers or options.external_data or options.pins)


def can_restore(providers: Sequence[ActiveProvider]) -> bool:
    return all(a.is_fallback and isinstance(a.provider, RestoringProvider) for a in providers)


def _custom_operators() -> list[tuple[str, str]]:
    module = sys.modules.get("epkit_api.toolkit.custom_operators")  # or else none is defined
    return module.custom_operator_names() if module else []


def _key_beside(checksum: str, what: str) -> str:
    """Of something more that the cache knows of an entry."""
    return hashlib.sha256(f"{what} {checksum}".encode()).hexdigest()


def _has_later_plans(counts: Mapping[type, int], plans: Plans) -> bool:
    """Core has a Specializer for each graph, and the provider one for each of that one's plans."""
    return counts[Specializer] > sum(1 + each.plan_count for each in plans.values())
