"""onnxruntime-genai's Tokenizer, its stream, and the Tensor that holds a batch."""

import json
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from epkit.alias.errors import translating
from epkit.alias.genai.model import Config, Model
from epkit.alias.genai.refusals import refuse, without
from epkit.generation import tokenizer as text
from epkit_api import Array, InvalidArgument
from epkit_api.graph import dtype_to_onnx


@without("data")
class Tensor:
    def __init__(self, array: ArrayLike) -> None:
        self._array = np.asarray(array)

    def as_numpy(self) -> Array:
        return self._array

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def type(self) -> int:
        return dtype_to_onnx(self._array.dtype)


class TokenizerStream:
    def __init__(self, stream: text.TextStream) -> None:
        self._stream = stream

    def decode(self, token: int) -> str:
        return self._stream.add(int(token))


class Tokenizer:
    def __init__(self, model: Model | Config | str | os.PathLike[str]) -> None:
        if isinstance(model, Model):
            config = model._decoder.config
        else:
            config = (model if isinstance(model, Config) else Config(model))._read()
        self._tokenizer = text.Tokenizer(config.folder)
        self._options = {"add_special_tokens": False, "skip_special_tokens": True}
        self.bos_token_id, self.pad_token_id = config.begin_token or 0, config.pad_token
        self.eos_token_ids = np.array(config.stop_tokens, np.int32)

    @translating
    def __getattr__(self, name: str) -> Any:
        if name in ("bor_token_id", "bot_token_id", "eor_token_id", "eot_token_id"):
            refuse(f"Tokenizer.{name}")
        return object.__getattribute__(self, name)

    def update_options(self, **options: object) -> None:
        for name, value in options.items():
            if name not in self._options:
                refuse(f"the tokenizer's option {name}")
            self._options[name] = str(value).lower() in ("true", "1")

    def encode(self, text: str) -> Array:
        adds = self._options["add_special_tokens"]
        return np.array(self._tokenizer.encode(text, add_special_tokens=adds), np.int32)

    def encode_batch(self, texts: Sequence[str]) -> Tensor:
        rows = [self.encode(text) for text in texts]
        batch = np.full((len(rows), max(map(len, rows), default=0)), self.pad_token_id, np.int32)
        for padded, row in zip(batch, rows, strict=True):
            padded[: len(row)] = row
        return Tensor(batch)

    def decode(self, tokens: ArrayLike) -> str:
        skips = self._options["skip_special_tokens"]
        return self._tokenizer.decode(np.ravel(tokens).tolist(), skip_special_tokens=skips)

    def decode_batch(self, tokens: Tensor) -> list[str]:
        return [self.decode(row) for row in tokens.as_numpy()]

    def to_token_id(self, token: str) -> int:
        return self._tokenizer.token_id(token)

    def create_stream(self) -> TokenizerStream:
        skips = self._options["skip_special_tokens"]
        return TokenizerStream(text.TextStream(self._tokenizer, skip_special_tokens=skips))

    def apply_chat_template(
        self,
        messages: str,
        *,
        template_str: str | None = None,
        tools: str | None = None,
        add_generation_prompt: bool = True,
    ) -> str:
        return self._tokenizer.render_chat(
            _parsed("messages", messages),
            add_generation_prompt=add_generation_prompt,
            tools=_parsed("tools", tools) if tools else None,
            template=template_str,
        )


def _parsed(name: str, given: str) -> Any:
    try:
        # Programs paste a user's text into JSON, line breaks and all.
        return json.loads(given, strict=False)
    except (TypeError, ValueError) as error:
        raise InvalidArgument(f"{name} must be a string of JSON: {error}") from None
