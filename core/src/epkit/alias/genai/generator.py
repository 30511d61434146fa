"""onnxruntime-genai's GeneratorParams and Generator."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from epkit import generation
from epkit.alias.genai.model import Model
from epkit.alias.genai.refusals import refuse, without
from epkit.alias.genai.tokenizer import Tensor
from epkit.generation.files import Fields
from epkit.generation.generator import CHUNK
from epkit.generation.settings import sampler_for
from epkit_api import Array, InvalidArgument

_ONLY_AT_DEFAULT = {"no_repeat_ngram_size": 0, "num_beams": 1, "num_return_sequences": 1}
_DEFAULTS: dict[str, float] = {
    "batch_size": 1,
    "chunk_size": 0,
    "diversity_penalty": 0.0,
    "do_sample": False,
    "early_stopping": True,
    "length_penalty": 1.0,
    "max_length": 0,
    "min_length": 0,
    "past_present_share_buffer": False,
    "random_seed": -1,
    "repetition_penalty": 1.0,
    "temperature": 1.0,
    "top_k": 50,
    "top_p": 1.0,
    **_ONLY_AT_DEFAULT,
}


@without("get_speculative_options set_guidance set_speculative_options")
class GeneratorParams:
    def __init__(self, model: Model) -> None:
        stated = model._decoder.config.sampling
        self._search = {name: stated.get(name, default) for name, default in _DEFAULTS.items()}

    def set_search_options(self, **options: float) -> None:
        for name, value in options.items():
            if name not in _DEFAULTS:
                refuse(f"the search option {name}")
            if not isinstance(value, int | float | np.number | np.bool_):
                raise InvalidArgument(f"the search option {name} must be a number, got {value!r}")
            self._search[name] = type(_DEFAULTS[name])(value)

    def get_search_options(self) -> dict[str, float]:
        return dict(self._search)


@without(
    """get_input get_output get_speculative_stats set_active_adapter set_hidden_states set_inputs
    set_model_input set_runtime_option snapshot_state"""
)
class Generator:
    def __init__(self, model: Model, params: GeneratorParams) -> None:
        search: dict[str, Any] = params.get_search_options()
        config, seed = model._decoder.config, search["random_seed"]
        for name, default in _ONLY_AT_DEFAULT.items():
            if search[name] != default:
                refuse(f"{name}={search[name]}")
        self._least, self._most = (
            search["min_length"],
            search["max_length"] or config.context_length,
        )
        if not 0 < self._most <= config.context_length:
            raise InvalidArgument(
                f"max_length is {self._most}, and the context's length is {config.context_length}"
            )
        self._engine = generation.Generator(
            model._decoder,
            sampler_for(Fields(search, "the search options"), {"seed": None if seed < 0 else seed}),
            config.stop_tokens,
            search["batch_size"],
            search["chunk_size"] or CHUNK,
        )
        self._pad = config.pad_token
        self._padded: list[list[int]] = [[] for _ in self._engine.sequences]
        """The sequences as that library shows them. The engine's have no padding."""
        self._next: list[int] = []

    def append_tokens(self, tokens: ArrayLike | Tensor) -> None:
        array = np.asarray(tokens.as_numpy() if isinstance(tokens, Tensor) else tokens, np.int64)
        batch = len(self._padded)
        if not array.size or array.size % batch:
            raise InvalidArgument(f"{array.size} tokens do not fill a batch of {batch}")
        rows = array.reshape(batch, -1)
        if (length := self.token_count() + rows.shape[1]) > self._most:
            raise generation.ContextFull(f"{length} tokens exceed max_length, {self._most}")
        self._engine.append(rows.tolist() if batch == 1 else map(self._unpadded, rows))
        for padded, row in zip(self._padded, rows.tolist(), strict=True):
            padded += row
        self._next = rows[:, -1].tolist()
        self._engine.logits()

    def generate_next_token(self) -> None:
        if self.token_count() >= self._most:
            raise generation.ContextFull(f"the sequence has reached max_length, {self._most}")
        if self.token_count() < self._least:
            self._engine.logits()[:, list(self._engine.stop_tokens)] = -np.inf
        self._next = [self._pad if token is None else token for token in self._engine.step()]
        if not all(self._engine.ended):
            for padded, token in zip(self._padded, self._next, strict=True):
                padded.append(token)

    def is_done(self) -> bool:
        return all(self._engine.ended) or self.token_count() >= self._most

    def token_count(self) -> int:
        return len(self._padded[0])

    def get_next_tokens(self) -> Array:
        return np.array(self._next, np.int32)

    def get_sequence(self, index: int) -> Array:
        return np.array(self._padded[index], np.int32)

    def get_logits(self) -> Array:
        return self._engine.logits()[:, None].copy()

    def set_logits(self, logits: ArrayLike) -> None:
        current = self._engine.logits()
        if np.size(logits) != current.size:
            raise InvalidArgument(f"expected {current.size} logits, got {np.size(logits)}")
        current[:] = np.reshape(logits, current.shape)

    def rewind_to(self, length: int) -> None:
        if length and len(self._padded) > 1:
            refuse("rewind_to in a batch, other than to 0")
        self._engine.rewind(length)
        self._padded = [row[:length] for row in self._padded]

    def _unpadded(self, row: Array) -> list[int]:
        real = np.flatnonzero(row != self._pad)
        return list(row[real[0] : real[-1] + 1]) if real.size else []
