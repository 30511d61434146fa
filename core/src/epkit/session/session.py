"""InferenceSession."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from epkit.loading import load_model
from epkit.planning.placement import Placement
from epkit.providers.selection import Options, ProviderSpec, default_requests, parse_requests
from epkit.session.engine import Engine
from epkit.session.interface import NodeArg
from epkit.session.options import RunOptions, SessionOptions
from epkit_api import InvalidArgument, ModelMetadata, ProviderFactory, RunContext
from epkit_api.contract.options import suggestion

EXTERNAL_FOLDER = "session.model_external_initializers_file_folder_path"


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
        folder = options.config_entries.get(EXTERNAL_FOLDER)
        self._model = load_model(
            path_or_bytes,
            external_data=options.external_data or None,
            external_folder=Path(folder) if folder else None,
        )
        self._output_index = {value.name: i for i, value in enumerate(self._model.outputs)}
        self._context = RunContext()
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
        outputs = self._engine.run(
            input_feed, run_options.context if run_options else self._context
        )
        return list(outputs) if wanted is None else [outputs[index] for index in wanted]

    def get_inputs(self) -> list[NodeArg]:
        inputs = self._engine.graph.inputs
        return [NodeArg.of(value) for value in inputs if value.name not in self._model.defaults]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default, and need not be fed."""
        inputs = self._engine.graph.inputs
        return [NodeArg.of(value) for value in inputs if value.name in self._model.defaults]

    def get_outputs(self) -> list[NodeArg]:
        return [NodeArg.of(value) for value in self._model.outputs]

    def get_modelmeta(self) -> ModelMetadata:
        return self._model.graph.metadata

    def get_providers(self) -> list[str]:
        return [active.name for active in self._engine.providers]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {
            active.name: {name: str(value) for name, value in active.request.options.items()}
            for active in self._engine.providers
        }

    def set_providers(
        self,
        providers: Sequence[ProviderSpec] | None = None,
        provider_options: Sequence[Options] | None = None,
    ) -> None:
        """Partition again among these providers. If that fails, the session stays as it was."""
        requests = parse_requests(providers or [], provider_options) or default_requests()
        self._engine = Engine(self._model, self._options, requests)

    def register_execution_provider(
        self, provider: str | ProviderFactory, options: Options | None = None
    ) -> None:
        """Put a provider first in this session, and partition again."""
        (first,) = parse_requests([(provider, options or {})])
        others = [a.request for a in self._engine.providers if a.name != first.entry.name]
        if first.entry.problem:
            raise first.entry.problem
        self._engine = Engine(self._model, self._options, [first, *others])

    def placement(self) -> Placement:
        """Each node's provider, and the reasons of those that refused it."""
        return self._engine.placement()

    def _indices(self, names: Sequence[str]) -> list[int]:
        if isinstance(names, str):
            raise InvalidArgument(f"output_names must be a list, such as ['{names}']")
        try:
            return [self._output_index[name] for name in names]
        except KeyError as error:
            hint = suggestion(error.args[0], self._output_index)
            raise InvalidArgument(f"the model has no output {error}. {hint}") from None
