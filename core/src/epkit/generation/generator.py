"""Extending a batch of token sequences, one token at a time."""

import operator
from collections.abc import Collection, Iterable

import numpy as np

from epkit.generation.caches import new_cache
from epkit.generation.decoder import Decoder
from epkit_api import Array, InvalidArgument, RunError
from epkit_api.toolkit.sampling import Sampler

CHUNK = 512
"""Enough tokens to keep a product busy, and few enough to bound memory and to answer Ctrl-C."""


class ContextFull(RunError):
    """The text has no more room in the model's context. Rewinding makes some."""


class Generator:
    """It serves one thread. A sequence ends at a stop token, which is not added to it."""

    def __init__(
        self,
        decoder: Decoder,
        sampler: Sampler,
        stop_tokens: Collection[int],
        batch_size: int = 1,
        chunk_size: int = CHUNK,
    ) -> None:
        if batch_size < 1 or chunk_size < 1:
            raise InvalidArgument("batch_size and chunk_size must be 1 or more")
        self.sampler, self.stop_tokens = sampler, stop_tokens
        self.cache = new_cache(decoder, batch_size, chunk_size)
        self.sequences: list[list[int]] = [[] for _ in range(batch_size)]
        self._config = decoder.config
        self._logits: Array | None = None
        self._idle: dict[int, int] = {}
        """For each sequence that has ended, the steps that the others have taken since."""

    @property
    def ended(self) -> list[bool]:
        return [index in self._idle for index in range(len(self.sequences))]

    def replace(self, sequences: Iterable[Iterable[int]]) -> None:
        """Go on from these. Whatever they begin with that is in the cache is not read again."""
        self._go_on_from(self._checked(sequences))

    def append(self, tokens: Iterable[Iterable[int]]) -> None:
        """Add tokens to each sequence, any number to each. Those that had ended go on."""
        pairs = zip(self.sequences, self._checked(tokens), strict=True)
        self._go_on_from([row + more for row, more in pairs])

    def rewind(self, length: int) -> None:
        """Keep the first `length` tokens of each sequence."""
        if not 0 <= length <= (longest := max(map(len, self.sequences))):
            raise InvalidArgument(f"cannot rewind to {length} tokens: there are {longest}")
        self._go_on_from([row[:length] for row in self.sequences])

    def logits(self) -> Array:
        """The next token's, as [batch, vocabulary]. A change to them counts in the next step."""
        if self._logits is None:
            if not all(self.sequences):
                raise InvalidArgument("a prompt is empty: there is nothing to go on from")
            self._logits = self.cache.logits(self._rows())
        return self._logits

    def step(self) -> list[int | None]:
        """Choose each sequence's next token. One that had ended already gets None."""
        going = [row for index, row in enumerate(self.sequences) if index not in self._idle]
        if not going:
            return [None] * len(self.sequences)
        self._need_room(max(map(len, going)) + 1)
        logits = self.logits()
        chosen = self.sampler.choose(logits, self.sequences).tolist()
        tokens = [None if index in self._idle else token for index, token in enumerate(chosen)]
        if any(t is not None and np.isnan(logits[i, t]) for i, t in enumerate(tokens)):
            raise RunError("the model's logits are NaN")
        self._logits = None
        for index, token in enumerate(tokens):
            if token is None or token in self.stop_tokens:
                self._idle[index] = self._idle.get(index, 0) + 1
            else:
                self.sequences[index].append(token)
        return tokens

    def _rows(self) -> list[list[int]]:
        """A sequence that has ended keeps pace with the rest, so that the cache stays aligned."""
        rows = list(self.sequences)
        if len(self._idle) < len(rows):
            for index, steps in self._idle.items():
                rows[index] = (rows[index] + rows[index][-1:] * steps)[
                    : self._config.context_length
                ]
        return rows

    def _go_on_from(self, rows: list[list[int]]) -> None:
        self._need_room(max(map(len, rows)))
        self._logits, self._idle, self.sequences = None, {}, rows

    def _checked(self, sequences: Iterable[Iterable[int]]) -> list[list[int]]:
        try:
            rows = [list(map(operator.index, sequence)) for sequence in sequences]
        except TypeError:
            raise InvalidArgument("expected a list of token ids for each sequence") from None
        if len(rows) != len(self.sequences):
            raise InvalidArgument(f"the batch has {len(self.sequences)} sequences, got {len(rows)}")
        size = self._config.vocabulary_size
        if stray := [token for row in rows for token in row if not 0 <= token < size]:
            raise InvalidArgument(f"{stray[0]} is not one of the model's {size:,} tokens")
        return rows

    def _need_room(self, length: int) -> None:
        if length > (limit := self._config.context_length):
            raise ContextFull(
                f"the context is full: the model takes {limit:,} tokens, "
                f"and the text needs {length:,}"
            )
