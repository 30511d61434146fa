"""Beam search: each prompt keeps its likeliest open sequences, and its best finished ones."""

import numpy as np

from epkit_api.errors import RunError
from epkit_api.graph import Array
from epkit_api.toolkit.sampling import largest
from epkit_api.toolkit.search.constraints import Constraints
from epkit_api.toolkit.search.decoders import Decoder
from epkit_api.toolkit.search.request import Request

_SPARE_BEAM = -1e9  # all beams start alike, so only the first may count in the first step


class _Beams:
    """The search from one prompt."""

    def __init__(self, request: Request, count: int) -> None:
        self._request, self._count = request, count
        self._length_penalty = request.number("length_penalty", 1)
        self.totals = np.array([0] + [_SPARE_BEAM] * (count - 1), np.float32)
        self.finished: list[tuple[float, Array]] = []
        self.is_done = False

    def advance(self, scores: Array, sequences: Array) -> tuple[Array, Array]:
        """Which beams go on, and with which tokens, given the total for each beam and token."""
        count = self._count
        if self.is_done:
            self.totals[:] = 0
            return np.arange(count), np.full(count, self._request.pad)
        best = largest(scores.ravel(), 2 * count)  # at most half of them can end
        beams, tokens = np.divmod(best, scores.shape[1])
        totals, ends = scores[beams, tokens], tokens == self._request.eos
        for rank in np.flatnonzero(ends[:count]):
            self._finish(sequences[beams[rank]], totals[rank])
        if len(self.finished) == count:
            in_reach = self._score(totals[0], sequences.shape[1]) > self.finished[-1][0]
            self.is_done = bool(self._request.attributes["early_stopping"]) or not in_reach
        going = np.flatnonzero(~ends)[:count]
        self.totals = totals[going]
        return beams[going], tokens[going]

    def close(self, sequences: Array) -> None:
        if not self.is_done:
            for tokens, total in zip(sequences, self.totals, strict=True):
                self._finish(tokens, total)

    def _finish(self, tokens: Array, total: float) -> None:
        self.finished.append((self._score(total, len(tokens)), tokens.copy()))
        self.finished.sort(key=lambda pair: -pair[0])
        del self.finished[self._count :]

    def _score(self, total: float, length: int) -> float:
        return float(total / np.float32(length) ** np.float32(self._length_penalty))


def beam_search(request: Request, decoder: Decoder) -> list[Array]:
    """The best sequences, their scores, and every step's totals if the node asks for them."""
    count, returned = (int(request.positive(n)) for n in ("num_beams", "num_return_sequences"))
    if returned > count:
        raise RunError(f"{request.node}: num_return_sequences is {returned}, with {count} beams")
    (batch, start), logits = decoder.prompt.shape, decoder.start()
    vocabulary, steps = logits.shape[1], request.max_length - start
    constraints = Constraints(request, decoder.prompt, vocabulary, count)
    searches = [_Beams(request, count) for _ in range(batch)]
    sequences, logits = decoder.prompt.repeat(count, 0), logits.repeat(count, 0)
    recorded = steps if request.node.has_output(2) else 0
    record = np.zeros((recorded, batch, count, vocabulary), np.float32)
    for step in range(steps):
        scores = _log_softmax(logits)
        constraints.apply(scores, sequences)
        parents, tokens = np.empty(batch * count, np.intp), np.empty((batch * count, 1), np.int32)
        for index, search in enumerate(searches):
            own = slice(index * count, (index + 1) * count)
            scores[own] += search.totals[:, None]
            beams, tokens[own, 0] = search.advance(scores[own], sequences[own])
            parents[own] = own.start + beams
        if recorded:
            record[step] = scores.reshape(record.shape[1:])
        sequences = np.hstack([sequences[parents], tokens])
        if step == steps - 1 or all(search.is_done for search in searches):
            break
        if count > 1:
            decoder.select(parents if step else parents // count)
        logits = decoder.step(sequences)
    best = np.full((batch, returned, request.max_length), request.pad, np.int32)
    best_scores = np.empty((batch, returned), np.float32)
    for index, search in enumerate(searches):
        search.close(sequences[index * count : (index + 1) * count])
        for rank, (score, found) in enumerate(search.finished[:returned]):
            best[index, rank, : len(found)], best_scores[index, rank] = found, score
    return [best, best_scores, record]


def _log_softmax(logits: Array) -> Array:
    logits -= logits.max(1, keepdims=True)
    logits -= np.log(np.exp(logits).sum(1, keepdims=True))
    return logits
