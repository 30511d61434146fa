"""A session of AMD's runtime, which is loaded again whenever the worker is new."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from epkit_api import Array, ProfileEvent, RunContext
from epkit_api.toolkit.worker import Process
from epkit_vitisai.compiled import Compiled
from epkit_vitisai.profiling import events_of
from epkit_vitisai.runtime import Runtime
from epkit_vitisai.system import wall_time_ns


class NpuProgram:
    def __init__(
        self,
        runtime: Runtime,
        compiled: Compiled,
        settings: Mapping[str, object],
        options: Mapping[str, Any],
        profile_folder: Path | None,
    ) -> None:
        self._runtime, self.compiled, self._settings = runtime, compiled, settings
        self._load_timeout, self._run_timeout = options["compile_timeout"], options["run_timeout"]
        self._handle = runtime.worker.handle()
        self._profile = str(profile_folder / str(self._handle.key)) if profile_folder else ""

    def __call__(self, inputs: Sequence[Array], context: RunContext) -> list[Array]:
        feeds = dict(zip(self.compiled.inputs, inputs, strict=True))
        with self._runtime.turn("running", lambda: context.cancel.is_set) as process:
            request = ["run", self._key_in(process), feeds, self.compiled.outputs]
            return list(process.call(request, timeout=self._run_timeout))

    def load(self) -> None:
        with self._runtime.turn("loading a compiled partition") as process:
            self._key_in(process)

    def end_profiling(self, base_ns: int) -> list[ProfileEvent]:
        if not self._profile:
            return []
        with self._runtime.turn("ending its profile") as process:
            self._profile = ""
            if not process.holds(self._handle):
                return []
            request = ["end_profiling", self._handle.key]
            runtime_base_ns, trace = process.call(request, timeout=self._load_timeout)
        return events_of(trace, wall_time_ns(runtime_base_ns), base_ns)

    def _key_in(self, process: Process) -> int:
        key = self._handle.key
        if not process.holds(self._handle):
            request = ["load", key, self.compiled.context_model, self._settings, self._profile]
            process.call(request, timeout=self._load_timeout, makes=[self._handle])
        return key
