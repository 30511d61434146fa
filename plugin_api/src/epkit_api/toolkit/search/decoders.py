"""Feeding a search's subgraphs, and keeping their caches between steps.

A prompt is read once, however many beams follow it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from epkit_api.errors import RunError
from epkit_api.graph import Array, TensorType
from epkit_api.ops.semantics.searches import (
    ModelType,
    cache_count,
    encoded_inputs,
    fixed_sizes,
    own_inputs,
    takes_one_token,
)
from epkit_api.toolkit.search.request import Request

RunSubgraph: TypeAlias = Callable[[str, list[Any]], Sequence[Any]]


class Decoder(ABC):
    """Gives the next logits as float32 [rows, vocabulary], which the caller may change."""

    prompt: Array
    """[batch, length]: how the sequences begin."""

    def __init__(self, request: Request, run: RunSubgraph) -> None:
        self._request, self._node, self._run = request, request.node, run
        self._vocabulary: int = request.attributes["vocab_size"]

    @abstractmethod
    def start(self) -> Array:
        """The logits after the prompt."""

    @abstractmethod
    def select(self, rows: Array) -> None:
        """Go on with these rows. The first call may multiply them; later ones stay in a prompt."""

    @abstractmethod
    def step(self, sequences: Array) -> Array:
        """The logits after sequences that have grown by one token."""

    def _call(self, name: str, feeds: list[Array]) -> list[Array]:
        # The subgraph is compiled for its inputs' types, and what it gave back may break them.
        for value, feed in zip(own_inputs(self._node, name), feeds, strict=True):
            if not _fits(feed, value.type):
                given = f"{feed.dtype}{list(feed.shape)}"
                raise RunError(f"{self._node}: '{value.name}' is {value.type}, but gets {given}")
        return list(self._run(name, feeds))

    def _last(self, logits: Array, rows: int) -> Array:
        if self._vocabulary <= 0 and logits.ndim == 3:
            self._vocabulary = logits.shape[2]
        width = self._vocabulary
        if logits.ndim != 3 or logits.shape[0] != rows or logits.shape[2] < max(width, 2):
            wanted, found = f"[{rows}, tokens, {max(width, 2)} or more]", list(logits.shape)
            raise RunError(f"{self._node}: the logits must have shape {wanted}, but have {found}")
        return logits[:, -1, :width].astype(np.float32)


class _Gpt(Decoder):
    """Each cache is [2, rows, heads, tokens, size], for a layer's keys and values."""

    def __init__(self, request: Request, run: RunSubgraph) -> None:
        super().__init__(request, run)
        self.prompt = request.inputs["input_ids"]

    def start(self) -> Array:
        is_real = self.prompt != self._request.pad
        counts = is_real.cumsum(1, dtype=np.int32)
        self._mask = self._request.inputs.get("attention_mask", is_real.astype(np.int32))
        self._positions = counts[:, -1:] - 1
        name = "init_decoder" if "init_decoder" in self._node.bodies else "decoder"
        pasts = own_inputs(self._node, name)[3:]
        sizes: Any = pasts[0].shape
        empty = (2, len(self.prompt), sizes[2], 0, sizes[4])
        self._caches: list[Array] = [np.zeros(empty, past.dtype) for past in pasts]
        return self._decode(name, self.prompt, (counts - 1) * is_real)

    def select(self, rows: Array) -> None:
        self._mask, self._positions = self._mask[rows], self._positions[rows]
        self._caches = [cache.take(rows, 1) for cache in self._caches]

    def step(self, sequences: Array) -> Array:
        self._mask = np.hstack([self._mask, np.ones_like(self._positions)])
        self._positions = self._positions + 1
        return self._decode("decoder", sequences[:, -1:].copy(), self._positions)

    def _decode(self, name: str, tokens: Array, positions: Array) -> Array:
        logits, *self._caches = self._call(name, [tokens, positions, self._mask, *self._caches])
        return self._last(logits, len(tokens))


class _EncoderDecoder(Decoder):
    """The encoder gives the caches for cross-attention, and may take the decoder's first step."""

    def __init__(self, request: Request, run: RunSubgraph) -> None:
        super().__init__(request, run)
        batch, first = (
            len(request.inputs["input_ids"]),
            request.attributes["decoder_start_token_id"],
        )
        self.prompt = request.inputs.get("decoder_input_ids", np.full((batch, 1), first, np.int32))

    def start(self) -> Array:
        given, count = self._request.inputs, cache_count(self._node)
        encoded = {"encoder_input_ids": given["input_ids"]}
        if self._node.attributes["model_type"] != ModelType.WHISPER:
            # Only leading padding is hidden, since a final end token may equal the padding.
            has_begun = np.logical_or.accumulate(given["input_ids"] != self._request.pad, 1)
            mask = given.get("attention_mask", has_begun.astype(np.int32))
            encoded["encoder_attention_mask"] = mask
        logits = None
        if len(self._node.bodies["encoder"].outputs) == count:
            caches = self._call("encoder", [*encoded.values()])
            caches = [cache[:, :, :0] for cache in caches] + caches
        else:
            logits, hidden, *caches = self._call("encoder", [*encoded.values(), self.prompt])
            encoded["encoder_hidden_states"] = hidden
        self._encoded = [encoded[name] for name in encoded_inputs(self._node)]
        self._own, self._cross = caches[:count], caches[count:]
        return self.step(self.prompt) if logits is None else self._last(logits, len(self.prompt))

    def select(self, rows: Array) -> None:
        if len(rows) != len(self._cross[0]):  # the beams of one prompt share these
            self._encoded = [array.take(rows, 0) for array in self._encoded]
            self._cross = [cache.take(rows, 0) for cache in self._cross]
        self._own = [cache.take(rows, 0) for cache in self._own]

    def step(self, sequences: Array) -> Array:
        tokens = sequences[:, -1:] if takes_one_token(self._node) else sequences
        feeds = [tokens.copy(), *self._encoded, *self._own, *self._cross]
        logits, *self._own = self._call("decoder", feeds)
        return self._last(logits, len(tokens))


def decoder_for(request: Request, run: RunSubgraph) -> Decoder:
    is_gpt = request.attributes["model_type"] == ModelType.GPT
    return _Gpt(request, run) if is_gpt else _EncoderDecoder(request, run)


def _fits(array: Array, declared: object) -> bool:
    if not isinstance(declared, TensorType):
        return declared is None
    if declared.dtype is not None and declared.dtype != array.dtype:
        return False
    sizes = fixed_sizes(declared)
    return sizes is None or (
        len(sizes) == array.ndim
        and all(size in (None, given) for size, given in zip(sizes, array.shape, strict=True))
    )
