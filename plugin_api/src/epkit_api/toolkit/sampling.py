"""The choice of next tokens from a batch of logits: greedy, or drawn at random.

A choice follows every step of a decoder, so the whole vocabulary is only ever compared, summed or
exponentiated in float32. Sorting and float64 are for the few candidates that remain.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from epkit_api.errors import InvalidArgument

Scores = NDArray[np.float32]
Tokens = NDArray[np.int64]
History = Sequence[Sequence[int] | NDArray[Any]] | NDArray[Any]

_FEW = 2048  # so many values cost less to sort or accumulate than to narrow down
_BLOCK = 512


class Sampler:
    """Chooses one token for each row of logits, and never changes them.

    The repetition penalty comes first, then temperature, top-k and top-p. A temperature of 0 or a
    `top_k` of 1 is greedy; a `top_k` of 0 and a `top_p` of 1 keep everything. Top-p keeps at least
    `min_kept` tokens, and all that tie with the last. `uniform` replaces the seeded stream of
    numbers in [0, 1), of which each row takes one.
    """

    def __init__(
        self,
        *,
        temperature: float = 0.0,
        top_k: int = 0,
        top_p: float = 1.0,
        repetition_penalty: float = 1.0,
        min_kept: int = 1,
        seed: int | None = None,
        uniform: Callable[[], float] | None = None,
    ) -> None:
        for name, value, valid, wanted in (
            ("temperature", temperature, 0 <= temperature < math.inf, "0 or more"),
            ("top_k", top_k, top_k >= 0, "0 or more"),
            ("top_p", top_p, 0 < top_p <= 1, "above 0 and at most 1"),
            (
                "repetition_penalty",
                repetition_penalty,
                0 < repetition_penalty < math.inf,
                "above 0",
            ),
            ("seed", seed, seed is None or seed >= 0, "0 or more"),
        ):
            if not valid:
                raise InvalidArgument(f"{name} must be {wanted}, not {value}")
        self.temperature, self.top_k, self.top_p = float(temperature), top_k, float(top_p)
        self.repetition_penalty, self.min_kept = float(repetition_penalty), min_kept
        self._uniform = uniform or np.random.default_rng(seed).random

    def choose(self, logits: NDArray[Any], history: History = ()) -> Tokens:
        """The next tokens for `logits` of [batch, vocabulary], after each row's `history`."""
        scores = np.asarray(logits, np.float32)
        if self.repetition_penalty != 1:
            scores = scores.copy()
            penalize_repeats(scores, history, self.repetition_penalty)
        best: Tokens = scores.argmax(axis=1).astype(np.int64, copy=False)
        if self.temperature == 0 or self.top_k == 1:
            return best
        return np.array([self._draw(*pair) for pair in zip(scores, best, strict=True)], np.int64)

    def _draw(self, row: Scores, best: int) -> int:
        chance, peak = self._uniform(), row[best]
        if not math.isfinite(peak):
            return best
        tokens = largest(row, self.top_k) if 0 < self.top_k < row.size else None
        with np.errstate(over="ignore", under="ignore"):
            weights = (row if tokens is None else row[tokens]) - peak
            if self.temperature != 1:
                weights *= min(1 / self.temperature, 1e38)
            np.exp(weights, out=weights)
        if self.top_p < 1:
            is_kept = weights >= _least_in_nucleus(weights, self.top_p)
            if self.min_kept > 1:
                is_kept[largest(weights, self.min_kept)] = True
            weights *= is_kept
        index = _pick(weights, chance)
        return index if tokens is None else int(tokens[index])


def penalize_repeats(scores: Scores, history: History, penalty: float) -> None:
    """Make each token of a row's history less likely, in place, once however often it occurs."""
    for row, tokens in zip(scores, history, strict=False):
        seen = np.asarray(tokens, np.intp)
        before = row[seen]
        row[seen] = np.where(before < 0, before * penalty, before / penalty)


def largest(row: Scores, count: int) -> Tokens:
    """Where the `count` largest values lie, largest first, and the earliest of equal ones first."""
    width = max(_BLOCK * 2, count * 4)
    floor = -np.inf
    if row.size >= 2 * width:
        # Each column holds a value as large as its maximum, so `count` values reach this floor.
        maxima = row[: row.size - row.size % width].reshape(-1, width).max(axis=0)
        floor = np.partition(maxima, -count)[-count]
    candidates = np.flatnonzero(~(row < floor))
    order = np.argsort(-row[candidates], kind="stable")
    return candidates[order[:count]].astype(np.int64, copy=False)


def _least_in_nucleus(weights: Scores, share: float) -> float:
    """The smallest of the largest weights that together reach `share` of the whole."""
    mass = float(weights.sum())
    needed = share * mass
    while weights.size > _FEW:
        above = weights > mass / weights.size
        upper = weights.compress(above)
        if upper.size in (0, weights.size):
            break
        upper_mass = float(upper.sum())
        if upper_mass >= needed:
            weights, mass = upper, upper_mass
        else:
            weights, needed = weights.compress(~above), needed - upper_mass
            mass = float(weights.sum())
    falling = np.sort(weights)[::-1]
    last = int(falling.cumsum(dtype=np.float64).searchsorted(needed))
    return float(falling[min(last, falling.size - 1)])


def _pick(weights: Scores, chance: float) -> int:
    """The index at which the running sum passes `chance` of the whole. Its weight is never 0."""
    if weights.size <= _FEW:
        return _locate(weights, chance)[0]
    block, chance = _locate(np.add.reduceat(weights, np.arange(0, weights.size, _BLOCK)), chance)
    start = block * _BLOCK
    return start + _locate(weights[start : start + _BLOCK], chance)[0]


def _locate(weights: Scores, chance: float) -> tuple[int, float]:
    """The index that `chance` falls on, and how far into that weight it falls."""
    sums = weights.cumsum(dtype=np.float64)
    target = min(chance * sums[-1], math.nextafter(sums[-1], 0))
    index = int(sums.searchsorted(target, side="right"))
    return index, float(target - (sums[index - 1] if index else 0)) / float(weights[index])
