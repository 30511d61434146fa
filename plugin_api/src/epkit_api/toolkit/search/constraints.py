"""The bans and penalties that a search applies to each step's scores."""

import numpy as np

from epkit_api.errors import RunError
from epkit_api.graph import Array
from epkit_api.toolkit.sampling import penalize_repeats
from epkit_api.toolkit.search.request import Request
from epkit_api.toolkit.search.timestamps import BANNED, TimestampRules


class Constraints:
    def __init__(self, request: Request, prompt: Array, vocabulary: int, beams: int = 1) -> None:
        (batch, self._start), self._request = prompt.shape, request
        self._repetition = request.positive("repetition_penalty")
        self._temperature = request.number("temperature", 1)
        self._ngram: int = request.attributes["no_repeat_ngram_size"]
        self._shortest = request.number("min_length", 0)
        if (self._repetition != 1 or self._ngram > 0) and (prompt // vocabulary).any():
            raise RunError(f"{request.node}: a token is outside the vocabulary of {vocabulary}")
        always = request.mask("vocab_mask", vocabulary)
        at_first = request.mask("prefix_vocab_mask", batch, vocabulary)
        present = request.mask("presence_mask", batch, vocabulary)
        self._never = None if always is None else np.flatnonzero(always == 0)
        self._not_first = None if at_first is None else (at_first == 0).repeat(beams, 0)
        penalty = request.number("presence_penalty", 0)
        self._presence = None if present is None else present.astype(np.float32) * penalty
        is_timed = request.number("logits_processor", 0) == 1
        self._timestamps = TimestampRules(request, vocabulary) if is_timed else None

    def apply(self, scores: Array, sequences: Array) -> None:
        """Change `scores`, of [rows, vocabulary], in place."""
        length, eos = sequences.shape[1], self._request.eos
        if self._repetition != 1:
            penalize_repeats(scores, sequences, self._repetition)
        if 0 < self._ngram <= length:
            _ban_repeated_ngrams(scores, sequences, self._ngram)
        if self._never is not None:
            scores[:, self._never] = BANNED
        if self._not_first is not None and length == self._start:
            scores[self._not_first] = BANNED
        if length < self._shortest and 0 <= eos < scores.shape[1]:
            scores[:, eos] = BANNED
        if self._temperature > 0 and self._temperature != 1:
            scores /= self._temperature
        if self._presence is not None:
            scores -= self._presence
        if self._timestamps:
            for row, tokens in zip(scores, sequences, strict=True):
                self._timestamps.apply(row, tokens)


def _ban_repeated_ngrams(scores: Array, sequences: Array, size: int) -> None:
    ngrams = np.lib.stride_tricks.sliding_window_view(sequences, size, axis=1)
    rows, starts = np.nonzero((ngrams[:, :, :-1] == ngrams[:, -1:, 1:]).all(2))
    scores[rows, ngrams[rows, starts, -1]] = BANNED
