"""InferenceSession."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from epkit.execution.traffic import Traffic
from epkit.memory.info import OrtMemoryInfo
from epkit.memory.value import OrtValue
from epkit.planning.placement import AssignedSubgraph, Placement
from epkit.providers.ep_devices import OrtEpDevice
from epkit.providers.selection import (
    Options,
    ProviderSpec,
    Request,
    parse_requests,
)
from epkit.session.binding import IOBinding
from epkit.session.delivery import Target
from epkit.session.engine import Engine
from epkit.session.interface import NodeArg
from epkit.session.options import RunOptions, SessionOptions
from epkit.session.profiling import write_trace
from epkit.session.setup import Setup, open_model, requests_for
from epkit_api import (
    HOST,
    DeviceTensor,
    InvalidArgument,
    ModelMetadata,
    ProviderFactory,
    RunContext,
)
from epkit_api.contract.options import suggestion
from epkit_api.contract.profiling import Profiler
from epkit_api.toolkit.arena import ArenaStats
from epkit_api.toolkit.ownership import owned

SHRINK = "memory.enable_memory_arena_shrinkage"


class InferenceSession:
    """A model, ready to run. `run` may be called from many threads at once."""

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[ProviderSpec] | None = None,
        provider_options: Sequence[Options] | None = None,
    ) -> None:
        """`providers` is an order of preference: names, factories, or (name, options) pairs."""
        if not isinstance(sess_options, SessionOptions | None):
            raise InvalidArgument(
                f"sess_options must be a SessionOptions, got {type(sess_options).__name__}"
            )
        self._options = options = (sess_options or SessionOptions()).snapshot()
        self._profiler = Profiler() if options.enable_profiling else None
        self._context = RunContext(profiler=self._profiler)
        self._model = open_model(path_or_bytes, options)
        self._output_index = {value.name: i for i, value in enumerate(self._model.outputs)}
        self.set_providers(providers, provider_options)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """The named outputs, or all if none is named. The results belong to the caller."""
        if run_options is not None and not isinstance(run_options, RunOptions):
            raise InvalidArgument(f"expected a RunOptions, got {type(run_options).__name__}")
        engine = self._engine
        wanted = self._indices(output_names) if output_names else None
        if engine.memories or self._profiler or type(input_feed) is not dict:
            chosen = [v.item for v in self._run_named(output_names, HOST, input_feed, run_options)]
        else:
            outputs = engine.run(input_feed, run_options.context if run_options else self._context)
            chosen = list(outputs) if wanted is None else [outputs[index] for index in wanted]
        return owned(chosen, ()) if wanted and len(set(wanted)) < len(wanted) else chosen

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """As `run`, but each output stays in the memory in which it was computed."""
        return self._run_named(output_names, None, input_dict_ort_values, run_options)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if not iobinding.targets:
            raise InvalidArgument("no output is bound. Call bind_output first")
        names = list(iobinding.targets)
        targets = dict(zip(self._indices(names), iobinding.targets.values(), strict=True))
        values = self._run_to(targets, iobinding.inputs, run_options)
        iobinding.results = dict(zip(names, values.values(), strict=True))

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        """For each of `get_inputs`, the memory in which its first reader wants it."""
        record = self._engine.record()
        return [OrtMemoryInfo.of(record.reader(arg.name)[1]) for arg in self.get_inputs()]

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        record = self._engine.record()
        return [OrtMemoryInfo.of(record.written_in(i)) for i in range(len(self._model.outputs))]

    def get_input_epdevices(self) -> list[OrtEpDevice | None]:
        """For each of `get_inputs`, the device of its first reader, or None if it has none yet."""
        record = self._engine.record()
        devices: dict[str | None, OrtEpDevice] = {
            active.name: OrtEpDevice(active.request.entry, active.factory, active.device)
            for active in self._engine.setup.providers
        }
        return [devices.get(record.reader(arg.name)[0]) for arg in self.get_inputs()]

    def get_allocator_stats(self) -> dict[str, ArenaStats]:
        """The arena of each provider that has memory of its own."""
        return {memory.factory.name: memory.arena.stats() for memory in self._engine.memories}

    def get_inputs(self) -> list[NodeArg]:
        inputs = self._engine.setup.graph.inputs
        return [NodeArg.of(value) for value in inputs if value.name not in self._model.defaults]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default, and need not be fed."""
        inputs = self._engine.setup.graph.inputs
        return [NodeArg.of(value) for value in inputs if value.name in self._model.defaults]

    def get_outputs(self) -> list[NodeArg]:
        return [NodeArg.of(value) for value in self._model.outputs]

    def get_modelmeta(self) -> ModelMetadata:
        return self._model.graph.metadata

    def get_providers(self) -> list[str]:
        return [active.name for active in self._engine.setup.providers]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {
            active.name: {name: str(value) for name, value in active.request.options.items()}
            for active in self._engine.setup.providers
        }

    def set_providers(
        self,
        providers: Sequence[ProviderSpec] | None = None,
        provider_options: Sequence[Options] | None = None,
    ) -> None:
        """Partition again among these providers. If that fails, the session stays as it was."""
        self._use(requests_for(self._options, providers, provider_options, self.get_modelmeta()))

    def register_execution_provider(
        self, provider: str | ProviderFactory, options: Options | None = None
    ) -> None:
        """Put a provider first in this session, and partition again."""
        (first,) = parse_requests([(provider, options or {})])
        others = [a.request for a in self._engine.setup.providers if a.name != first.entry.name]
        if first.entry.problem:
            raise first.entry.problem
        self._use([first, *others])

    def placement(self) -> Placement:
        """Each node's provider, and the reasons of those that refused it."""
        return self._engine.placement()

    def get_provider_graph_assignment_info(self) -> list[AssignedSubgraph]:
        """The partitions and their nodes. Folded nodes are in none."""
        return self.placement().assignments()

    def get_profiling_start_time_ns(self) -> int:
        """The profile's base timestamp, since the epoch, or 0 if there is no profile."""
        return self._context.profiler.base_timestamp_ns if self._context.profiler else 0

    def end_profiling(self) -> str:
        """Stop profiling, write a Chrome trace, and return its file's name."""
        profiler, self._profiler = self._profiler, None
        if profiler is None:
            return ""
        self._context = RunContext()
        return write_trace(
            profiler, self._engine.setup.providers, self._options.profile_file_prefix
        )

    def _use(self, requests: Sequence[Request]) -> None:
        setup = Setup(self._model, self._options, requests, self._profiler)
        for active in setup.providers if self._profiler else ():
            active.provider.start_profiling(self.get_profiling_start_time_ns())
        self._engine = Engine(setup)

    def _run_named(
        self,
        names: Sequence[str] | None,
        target: Target,
        feeds: Mapping[str, Any],
        options: RunOptions | None,
    ) -> list[OrtValue]:
        wanted = self._indices(names) if names else range(len(self._model.outputs))
        values = self._run_to(dict.fromkeys(wanted, target), feeds, options)
        return [values[index] for index in wanted]

    def _run_to(
        self, targets: Mapping[int, Target], feeds: Mapping[str, Any], options: RunOptions | None
    ) -> dict[int, OrtValue]:
        if not isinstance(feeds, Mapping):
            raise InvalidArgument(f"input_feed must be a dict, got {type(feeds).__name__}")
        engine, profiler, start = self._engine, self._profiler, time.monotonic_ns()
        context = replace(options.context, profiler=profiler) if options else self._context
        stream = options.sync_stream if options else None
        with Traffic(engine.memories, stream.by_memory if stream else None) as traffic:
            values = {
                index: OrtValue(
                    item, traffic.home(item.memory) if isinstance(item, DeviceTensor) else None
                )
                for index, item in engine.run_to(targets, feeds, context, traffic).items()
            }
        for memory in engine.memories if options and options.config_entries.get(SHRINK) else ():
            memory.arena.shrink()
        if profiler:
            profiler.add("model_run", "session", start, time.monotonic_ns())
        return values

    def _indices(self, names: Sequence[str]) -> list[int]:
        if isinstance(names, str):
            raise InvalidArgument(f"output_names must be a list, such as ['{names}']")
        try:
            return [self._output_index[name] for name in names]
        except KeyError as error:
            hint = suggestion(error.args[0], self._output_index)
            raise InvalidArgument(f"the model has no output {error}. {hint}") from None
        except TypeError:
            raise InvalidArgument(f"output_names must be a list of names, got {names!r}") from None
