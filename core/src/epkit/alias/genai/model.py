"""onnxruntime-genai's Config and Model."""

import os
from pathlib import Path
from typing import Any

from epkit.alias.genai.refusals import without
from epkit.generation import config as folders
from epkit.generation.decoder import Decoder
from epkit.generation.files import Fields
from epkit.providers.registry import registry
from epkit.session.options import SessionOptions
from epkit_api import InvalidModel

_THREADS, _PROVIDERS = "intra_op_num_threads", "provider_options"
_WITHOUT_EFFECT = """enable_cpu_mem_arena enable_mem_pattern graph_optimization_level
    inter_op_num_threads log_id log_severity_level log_verbosity_level""".split()


@without(
    """add_model_data remove_model_data from_package_ep
    clear_decoder_provider_options_hardware_device_id
    set_decoder_provider_options_hardware_device_id
    clear_decoder_provider_options_hardware_device_type
    set_decoder_provider_options_hardware_device_type
    clear_decoder_provider_options_hardware_vendor_id
    set_decoder_provider_options_hardware_vendor_id"""
)
class Config:
    def __init__(self, config_path: str | os.PathLike[str]) -> None:
        self._folder = Path(config_path).absolute()
        self._fields = Fields({}, f"'{self._folder / folders.GENAI_CONFIG}'")
        self._providers: list[str] = []
        self._provider_options: dict[str, dict[str, Any]] = {}
        self._add(Fields.read(self._folder / folders.GENAI_CONFIG))

    def overlay(self, json: str) -> None:
        self._add(Fields.parse(json, "the overlay"))

    def clear_providers(self) -> None:
        self._providers.clear()

    def append_provider(self, provider: str) -> None:
        if provider.lower() not in self._providers:
            self._providers.append(provider.lower())

    def set_provider_option(self, provider: str, name: str, value: str) -> None:
        self.append_provider(provider)
        self._provider_options.setdefault(provider.lower(), {})[name] = value

    def _add(self, fields: Fields) -> None:
        self._fields = self._fields.overlaid(fields)
        entries: list[object] = _session_options(fields).get(_PROVIDERS, [])
        for entry in entries:
            if not isinstance(entry, dict):
                raise InvalidModel(f"'{_PROVIDERS}' in {fields.origin} must list objects")
            for provider in entry:
                self.append_provider(provider)
                options = Fields(entry, fields.origin).section(provider).items
                self._provider_options.setdefault(provider.lower(), {}).update(options)

    def _read(self) -> folders.Config:
        return folders.from_genai(self._folder, self._fields)


@without("create_multimodal_processor create_streaming_processor")
class Model:
    def __init__(self, config: Config | str | os.PathLike[str]) -> None:
        config = config if isinstance(config, Config) else Config(config)
        stated = _session_options(config._fields)
        options = SessionOptions(intra_op_num_threads=stated.get(_THREADS, 0))
        # Others could make a folder's text load a library or write a file.
        for name in sorted(stated.items.keys() - {_THREADS, _PROVIDERS, *_WITHOUT_EFFECT}):
            options.log.warn(f"epkit ignores the session option '{name}' of {stated.origin}")
        names = config._providers or [registry().fallback.name]
        providers = [(name, config._provider_options.get(name, {})) for name in names]
        self._decoder = Decoder(config._read(), options, providers)
        self.type = config._fields.section("model").get("type", "")

    @property
    def device_type(self) -> str:
        return self._decoder.get_providers()[0].removesuffix("ExecutionProvider")


def _session_options(fields: Fields) -> Fields:
    return fields.section("model").section("decoder").section("session_options")
