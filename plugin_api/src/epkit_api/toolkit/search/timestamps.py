"""Whisper's rules for timestamps, which are the last tokens of its vocabulary."""

import numpy as np

from epkit_api.errors import RunError
from epkit_api.graph import Array
from epkit_api.toolkit.search.request import Request

BANNED = np.finfo(np.float32).min

_LATEST_FIRST_TIMESTAMP = 50


class TimestampRules:
    """Timestamps come in pairs after the first, and never go back."""

    def __init__(self, request: Request, vocabulary: int) -> None:
        def tokens(*names: str) -> list[int]:
            numbers = (request.attributes.get(f"{name}_token_id", -1) for name in names)
            return [number for number in numbers if 0 <= number < vocabulary]

        if not any(first := tokens("beginning_timestamp")):
            raise RunError(f"{request.node}: logits_processor=1 needs beginning_timestamp_token_id")
        self._first, self._eos = first[0], request.eos
        self._never = tokens("no_timestamps", "start_of_lm")
        self._opening = tokens("decoder_start", "translate", "transcribe")

    def apply(self, scores: Array, tokens: Array) -> None:
        text, times = scores[: self._first], scores[self._first :]
        stamps = np.flatnonzero(tokens >= self._first)
        has_begun = stamps.size > 0 and stamps[0] < len(tokens) - 1
        scores[self._never] = BANNED
        if has_begun:
            scores[self._opening] = BANNED
        else:
            times[_LATEST_FIRST_TIMESTAMP + 1 :] = BANNED
        if stamps.size:
            earliest = tokens[stamps[-1]] - self._first
            if tokens[-1] < self._first:
                earliest += 1
            elif has_begun and tokens[-2] < self._first:
                text[: self._eos] = BANNED
            else:
                earliest = len(times)
            times[:earliest] = BANNED
        peak = times.max()
        if peak > BANNED and peak + np.log(np.exp(times - peak).sum()) > text.max():
            text[:] = BANNED
