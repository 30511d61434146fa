"""`onnxruntime_genai`: that library's text API, on `epkit.generation`."""

import functools

from epkit.alias import errors
from epkit.alias.genai.generator import Generator, GeneratorParams
from epkit.alias.genai.model import Config, Model
from epkit.alias.genai.refusals import absent
from epkit.alias.genai.tokenizer import Tensor, Tokenizer, TokenizerStream
from epkit.providers.libraries import (
    register_execution_provider_library,
    unregister_execution_provider_library,
)
from epkit.providers.registry import registry
from epkit.session.process import disable_telemetry_events, enable_telemetry_events

_CLASSES = (Config, Generator, GeneratorParams, Model, Tensor, Tokenizer, TokenizerStream)
_FUNCTIONS = (
    disable_telemetry_events,
    enable_telemetry_events,
    register_execution_provider_library,
    unregister_execution_provider_library,
)
_PROVIDERS = "cuda dml openvino qnn webgpu".split()
_ABSENT = """Adapters Audios Engine EngineCapabilities EngineErrorCode EngineEvent EngineEventBuffer
    EngineEventFlags FinishReason Images MtpGenerator MultiModalProcessor NamedTensors Request
    RequestOptions StreamingProcessor TurnOptions TurnUsage get_current_gpu_device_id
    set_current_gpu_device_id set_log_callback""".split()


def _is_available(provider: str) -> bool:
    return any(e.answers_to(provider) and not e.problem for e in registry().entries)


def _set_log_options(**_: object) -> None:
    """Changes nothing: generation logs nothing."""


@functools.cache
def names() -> dict[str, object]:
    for owner in _CLASSES:
        errors.translate_methods(owner)
    return {
        **{item.__name__: item for item in (*_CLASSES, *_FUNCTIONS)},
        **{f"is_{name}_available": functools.partial(_is_available, name) for name in _PROVIDERS},
        **{name: absent(name) for name in _ABSENT},
        "set_log_options": _set_log_options,
    }
