"""A decoder and its tokenizer."""

import os
from collections.abc import Sequence
from typing import Unpack, overload

from epkit.generation.chat import Chat
from epkit.generation.config import read_config
from epkit.generation.decoder import Decoder
from epkit.generation.generator import CHUNK, Generator
from epkit.generation.reply import Reply, steps_up_to
from epkit.generation.settings import Settings, sampler_for
from epkit.generation.tokenizer import TextStream, Tokenizer
from epkit.providers.selection import ProviderSpec
from epkit.session.options import SessionOptions
from epkit_api.errors import WrongType


class LanguageModel:
    """Each reply, chat and generator has its own cache, so threads may share the model."""

    def __init__(
        self,
        folder: str | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Sequence[ProviderSpec] | None = None,
    ) -> None:
        config = read_config(folder)
        self.tokenizer = Tokenizer(config.folder)
        self.session = Decoder(config, sess_options, providers)

    def stream(
        self,
        prompt: str,
        *,
        raw: bool = False,
        max_new_tokens: int | None = None,
        **settings: Unpack[Settings],
    ) -> Reply:
        """Answer the prompt. If `raw`, or if the model has no chat template, continue it."""
        generator = self.generator(**settings)
        tokens, stream = self._begin(prompt, raw)
        generator.replace([tokens])
        return Reply(generator, stream, max_new_tokens)

    @overload
    def generate(  # type: ignore[overload-overlap]
        self,
        prompt: str,
        *,
        raw: bool = False,
        max_new_tokens: int | None = None,
        **settings: Unpack[Settings],
    ) -> str: ...

    @overload
    def generate(
        self,
        prompt: Sequence[str],
        *,
        raw: bool = False,
        max_new_tokens: int | None = None,
        **settings: Unpack[Settings],
    ) -> list[str]: ...

    def generate(
        self,
        prompt: str | Sequence[str],
        *,
        raw: bool = False,
        max_new_tokens: int | None = None,
        **settings: Unpack[Settings],
    ) -> str | list[str]:
        """As `stream`, but all at once. Several prompts run as one batch."""
        if isinstance(prompt, str):
            return self.stream(prompt, raw=raw, max_new_tokens=max_new_tokens, **settings).read()
        if not (begun := [self._begin(text, raw) for text in prompt]):
            return []
        generator = self.generator(batch_size=len(begun), **settings)
        generator.replace(tokens for tokens, _ in begun)
        for _ in steps_up_to(max_new_tokens):
            if all(generator.ended):
                break
            generator.step()
        return [
            "".join(map(stream.add, sequence[len(tokens) :])) + stream.rest()
            for (tokens, stream), sequence in zip(begun, generator.sequences, strict=True)
        ]

    def chat(
        self,
        system: str | None = None,
        *,
        max_new_tokens: int | None = None,
        **settings: Unpack[Settings],
    ) -> Chat:
        self.tokenizer.chat_template()  # its absence is an error now, not after the first question
        return Chat(self.tokenizer, self.generator(**settings), system, max_new_tokens)

    def generator(
        self, *, batch_size: int = 1, chunk_size: int = CHUNK, **settings: Unpack[Settings]
    ) -> Generator:
        """For those who work with tokens and logits."""
        config, more = self.session.config, settings.get("stop_tokens") or []
        if isinstance(more, str | int):
            raise WrongType(f"stop_tokens must be a list, such as [{more!r}]")
        ids = [self.tokenizer.token_id(t) if isinstance(t, str) else t for t in more]
        sampler = sampler_for(config.sampling, settings)
        return Generator(self.session, sampler, {*config.stop_tokens, *ids}, batch_size, chunk_size)

    def _begin(self, prompt: str, raw: bool) -> tuple[list[int], TextStream]:
        tokenizer, begin = self.tokenizer, self.session.config.begin_token
        if tokenizer.templates and not raw:
            question = {"role": "user", "content": prompt}
            return tokenizer.encode_chat([question]), TextStream(tokenizer)
        tokens = tokenizer.encode(prompt) or ([] if begin is None else [begin])
        return tokens, TextStream(tokenizer, tokens)
