"""A session's plans, in the compile cache or at the end of its model's file.

An entry is used only once all that it was made from is found unchanged: the code, the settings,
and every byte of the model that was read.
"""

import contextlib
import hashlib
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
from epkit.programs.seal import Label, seal, unseal
from epkit.providers.registry import registry
from epkit.providers.selection import ActiveProvider
from epkit.session.engine import Engine
from epkit.session.options import GraphOptimizationLevel, SessionOptions
from epkit.session.process import settings
from epkit.session.setup import folding_evaluate
from epkit.version import __version__
from epkit_api import Graph, Program, RestoringProvider
from epkit_api.collection import paused_collection
from epkit_api.storing import storable
from epkit_api.toolkit.compile_cache import CompileCache
from epkit_api.toolkit.specializer import Specializer

if TYPE_CHECKING:
    from epkit_api.inference import Evaluate

MAX_ENTRIES = 3
"""For one model and its settings. Each has the plans of one process, which may have met other
shapes than the next one does."""

_NOT_FOR_PLANNING = ("epkit.cache", "ep.", "session.model_external_initializers_file_folder_path")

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
    code: str
    settings: str
    files: Mapping[str, tuple[int, Mapping[Range, int]]]
    """The size and the checksums of each, by its location. That of the model's own is empty."""
    may_stop_midway: bool
    body: bytes


class PlanStore:
    def __init__(
        self, files: OpenFiles, options: SessionOptions, owner: ActiveProvider, variant: str
    ) -> None:
        """`variant` tells apart the graphs that are made of one file."""
        assert isinstance(owner.provider, RestoringProvider)
        self._files, self._options, self._owner = files, options, owner
        self.provider = owner.provider
        kinds = *type(owner.factory).__mro__, *type(owner.provider).__mro__
        tops = {kind.__module__.partition(".")[0] for kind in kinds}
        self._packages = sorted(tops - sys.stdlib_module_names)
        python = ".".join(map(str, sys.version_info[:2]))
        compatibility = f"{self.provider.plans_info()}; Python {python}; numpy {np.__version__}"
        self._label = Label(owner.name, owner.factory.version, compatibility)
        self._settings = _settings(options, owner, variant)
        self._cache = CompileCache(options.config_entries, is_quiet=True)
        self._untried = [*range(MAX_ENTRIES)]
        self._slot = 0
        """Where to write: the first place in the cache that holds nothing of use, or the last."""

    @property
    def has_cache(self) -> bool:
        """A model given as bytes is never written to the disk, even in part."""
        return self._files.path is not None and self._cache.open()

    def next_restored(self) -> Restored | None:
        """Stored plans that are still right and have not been tried, with their weights packed."""
        attached, self._files.attachment = self._files.attachment, None
        if attached and (found := self._opened(attached, is_portable=True)):
            return found
        untried, self._untried = self._untried, []
        if not untried or not self.has_cache:
            return None
        self._slot = untried[0]
        data = self._cache.get(self._key(self._slot))
        if found := self._opened(data, is_portable=False) if data else None:
            self._untried = untried[1:]
        return found

    def keep(self, engine: Engine) -> bool:
        """Put the engine's plans in the cache, if they can be stored."""
        data = self.has_cache and self.sealed(engine, is_portable=False)
        if data:
            self._cache.put_small(self._key(self._slot), data)
        return bool(data)

    def sealed(self, engine: Engine, *, is_portable: bool) -> bytes | None:
        """What `is_portable` serves every copy of this build, and not just this one."""
        model, plans = engine.setup.model, engine.plans()
        evaluate = engine.setup.partitioner.simplifier.evaluate
        with contextlib.suppress(Exception), paused_collection():  # then the next start plans too
            if code := self._code(is_portable):
                storages = self._files.storages(model.origin.data_locations)
                graph = Graph(model.graph.inputs, (), (), model.graph.name)
                outline = {**vars(model), "graph": graph, "constant_nodes": ()}
                del outline["path"], outline["origin"]
                body, counts = pickled(
                    (outline, model.graph.metadata, plans), self._surroundings(storages, evaluate)
                )
                files = {name: (s.size, s.known_checksums()) for name, s in storages.items()}
                entry = _Entry(code, self._settings, files, _has_later_plans(counts, plans), body)
                return seal(self._label, pickled(entry, {}).data)
        return None

    def _opened(self, data: bytes, *, is_portable: bool) -> Restored | None:
        with contextlib.suppress(Exception), paused_collection():  # planning is the cure for all
            label, payload = unseal(data)
            if label == self._label:
                entry = unpickled(payload, {}, ())
                if (entry.settings, entry.code) == (self._settings, self._code(is_portable)):
                    return self._checked(entry)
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

    def _code(self, is_portable: bool) -> str | None:
        return fingerprint("epkit", *self._packages, by_contents=is_portable)

    def _key(self, slot: int) -> str:
        installed = [(e.name, e.factory and e.factory.version) for e in registry().entries]
        facts = __version__, __file__, installed, self._label, self._settings, self._files.place
        return hashlib.sha256(ascii((*facts, slot)).encode()).hexdigest()


def may_store(options: SessionOptions) -> bool:
    """Whether the model's files and the settings say all that its plans depend on or must do."""
    custom = sys.modules.get("epkit_api.toolkit.custom_operators")
    return not (
        options.initializers
        or options.external_data
        or options.pins
        or settings.seed is not None
        or (custom and custom.has_custom_operators())
    )


def can_restore(providers: Sequence[ActiveProvider]) -> bool:
    return all(a.is_fallback and isinstance(a.provider, RestoringProvider) for a in providers)


def _settings(options: SessionOptions, owner: ActiveProvider, variant: str) -> str:
    config = {
        k: v for k, v in options.config_entries.items() if not k.startswith(_NOT_FOR_PLANNING)
    }
    tables = config, options.dimensions_by_name, options.dimensions_by_denotation
    is_plain = options.graph_optimization_level == GraphOptimizationLevel.ORT_DISABLE_ALL
    return ascii([variant, is_plain, *(sorted(t.items()) for t in (*tables, owner.config.options))])


def _has_later_plans(counts: Mapping[type, int], plans: Plans) -> bool:
    """Core has a Specializer for each graph, and the provider one for each of that one's plans."""
    return counts[Specializer] > sum(1 + each.plan_count for each in plans.values())
