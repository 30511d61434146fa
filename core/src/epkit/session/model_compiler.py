"""Compiling a model ahead of time, and telling whether a compiled one suits this machine."""

import enum
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from epkit.compiled.overwriting import check_no_overwrite
from epkit.compiled.writer import Destination, output_path, serialized
from epkit.loading import load_model
from epkit.programs import nodes
from epkit.providers.registry import registry
from epkit.providers.selection import ProviderSpec
from epkit.session.attaching import plans_for, write_with_plans
from epkit.session.destinations import files_in_use
from epkit.session.options import SessionOptions
from epkit.session.setup import Setup, open_model, requests_for
from epkit.session.shortage import reporting_shortage
from epkit_api import Compatibility, InvalidArgument, Unsupported

Source = str | os.PathLike[str] | bytes


class OrtCompileApiFlags(enum.IntFlag):
    NONE = 0
    ERROR_IF_NO_NODES_COMPILED = 1
    ERROR_IF_OUTPUT_FILE_EXISTS = 2


class ModelCompiler:
    """Makes an EPContext model. Given a target, a provider may do that without its device."""

    def __init__(
        self,
        sess_options: SessionOptions | None,
        input_model_path_or_bytes: Source,
        embed_compiled_data_into_model: bool = False,
        external_initializers_file_path: str | os.PathLike[str] | None = None,
        external_initializers_size_threshold: int = 1024,
        flags: int = OrtCompileApiFlags.NONE,
        *,
        providers: Sequence[ProviderSpec] | None = None,
    ) -> None:
        self._options = (sess_options or SessionOptions()).snapshot()
        with reporting_shortage():
            self._model = open_model(input_model_path_or_bytes, self._options)
            self._model.origin.note_checksums()
        self._requests = requests_for(self._options, providers, None, self._model.graph.metadata)
        self._embed, self._flags = embed_compiled_data_into_model, OrtCompileApiFlags(flags)
        self._weights = external_initializers_file_path
        self._weights_above = external_initializers_size_threshold

    def compile_to_file(self, output_model_path: str | os.PathLike[str] | None = None) -> None:
        """Write the model, by default as `<name>_ctx.onnx` beside the original."""
        path = output_path(self._model.path, output_model_path)
        if OrtCompileApiFlags.ERROR_IF_OUTPUT_FILE_EXISTS in self._flags and path.exists():
            raise InvalidArgument(f"{path} exists already")
        with reporting_shortage():
            write_with_plans(path, *self._compile(path, embed=self._embed))

    def compile_to_bytes(self) -> bytes:
        """The model with its compiled data embedded, since bytes have nothing beside them."""
        with reporting_shortage():
            model, setup = self._compile(None, embed=True)
            return model + plans_for(model, setup)

    def _compile(self, path: Path | None, *, embed: bool) -> tuple[bytes, Setup]:
        weights = None if self._weights is None else os.fspath(self._weights)
        destination = Destination.of(
            self._options.is_set, path, embed, weights, self._weights_above
        )
        uses = [*files_in_use(self._model, self._options), *destination.files()]
        check_no_overwrite(uses)
        destination = replace(destination, in_use=uses)
        setup = Setup(self._model, self._options, self._requests, compile_only=True)
        model = setup.precompiled(destination)
        is_needed = OrtCompileApiFlags.ERROR_IF_NO_NODES_COMPILED in self._flags
        if is_needed and not any(map(nodes.is_context, model.graph.nodes)):
            raise Unsupported("no node went to a provider that saves what it compiles")
        return serialized(model, self._model.outputs, destination), setup


def get_compatibility_info_from_model(model: Source, provider: str) -> str | None:
    """The compatibility string that a provider left in a compiled model, if any."""
    short = f"{provider}executionprovider".lower()
    for key, info in load_model(model).graph.metadata.custom_metadata_map.items():
        name = key.removeprefix(nodes.COMPATIBILITY_KEY)
        if name != key and name.lower() in (provider.lower(), short):
            return info
    return None


def get_model_compatibility(provider: str, compatibility_info: str) -> Compatibility:
    """How well a compiled model would suit this machine, from its string alone."""
    entry = registry().find(provider)
    if entry.factory is None or entry.problem:
        return Compatibility.EP_UNSUPPORTED
    return entry.factory.grade_compatibility(compatibility_info, entry.devices)
