"""InferenceSession."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from epkit.planning.placement import AssignedSubgraph, Placement
from epkit.providers.selection import (
    Options,
    ProviderSpec,
    Request,
    parse_requests,
)
from epkit.session.engine import Engine
from epkit.session.interface import NodeArg
from epkit.session.options import RunOptions, SessionOptions
from epkit.session.profiling import write_trace
from epkit.session.setup import Setup, open_model, requests_for
from epkit_api import InvalidArgument, ModelMetadata, ProviderFactory, RunContext
from epkit_api.contract.options import suggestion
from epkit_api.contract.profiling import Profiler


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
        if type(input_feed) is not dict and not isinstance(input_feed, Mapping):
            raise InvalidArgument(f"input_feed must be a dict, got {type(input_feed).__name__}")
        wanted = self._indices(output_names) if output_names else None
        if self._profiler is None:
            outputs = self._engine.run(
                input_feed, run_options.context if run_options else self._context
            )
        else:
            outputs = self._run_profiled(self._profiler, input_feed, run_options)
        return list(outputs) if wanted is None else [outputs[index] for index in wanted]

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
        self._use(requests_for(self._options, providers, provider_options))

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

    def _run_profiled(
        self, profiler: Profiler, feeds: Mapping[str, Any], options: RunOptions | None
    ) -> Sequence[Any]:
        context = replace(options.context, profiler=profiler) if options else self._context
        start = time.monotonic_ns()
        outputs = self._engine.run(feeds, context)
        profiler.add("model_run", "session", start, time.monotonic_ns())
        return outputs

    def _indices(self, names: Sequence[str]) -> list[int]:
        if isinstance(names, str):
            raise InvalidArgument(f"output_names must be a list, such as ['{names}']")
        try:
            return [self._output_index[name] for name in names]
        except KeyError as error:
            hint = suggestion(error.args[0], self._output_index)
            raise InvalidArgument(f"the model has no output {error}. {hint}") from None
