"""A prompt and then token after token, with a 4-bit decoder of a billion weights.

A shared cache is bound as both past and present. The other kind grows at each token.
"""

import itertools
import json
import statistics
import time
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks.cuda_first_contact.decoding import Decoding
from benchmarks.cuda_first_contact.networks import Decoder
from benchmarks.cuda_first_contact.onnx_layers import build
from benchmarks.cuda_first_contact.sessions import difference
from benchmarks.cuda_race.entrants import OURS, failure, runtimes, session_on_card

TOKEN_TARGET_MS = 0.65
"""With a shared cache."""
PROMPT_TARGET_MS = 20
_SPARE = 64
_HALF = np.dtype(np.float16)


def _generate(
    runtime: ModuleType, session: Any, network: Decoder, context: int, tokens: int, is_shared: bool
) -> tuple[dict[str, Any], np.ndarray]:
    """The times, and the last logits."""
    capacity = (context + _SPARE) * is_shared
    empty = np.zeros((1, network.kv_heads, capacity, network.width // network.heads), _HALF)

    def begin() -> Decoding:
        return Decoding(session, "cuda", empty, is_shared=is_shared, values=runtime.OrtValue)

    def milliseconds(length: int, total: int) -> float:
        start = time.perf_counter()
        decoding.step(np.full((1, length), 7), np.ones((1, total), np.int64))
        return 1e3 * (time.perf_counter() - start)

    decoding = begin()
    milliseconds(context, context)
    decoding = decoding if is_shared else begin()
    prompt = milliseconds(context, context)
    steps = [milliseconds(1, context + 1 + i) for i in range(tokens)]
    return {
        "prompt_ms": prompt,
        "token_ms": statistics.median(steps[tokens // 6 :]),
    }, decoding.logits()


def describe(row: dict[str, Any]) -> str:
    text = "{runtime:12} context {context:5} shared={is_shared!s:5} ".format(**row)
    if "failed" in row:
        return f"{text} failed: {row['failed']}"
    return (
        text
        + "prompt {prompt_ms:7.2f} ms  token {token_ms:.2f} ms  differs by {differs:.0e}".format(
            **row
        )
    )


def verdict(ours: Sequence[dict[str, Any]]) -> str:
    token = max(row["token_ms"] for row in ours if row["is_shared"])
    prompt = max(row["prompt_ms"] for row in ours)
    return "; ".join(
        f"{what} at most {ms:.2f} ms ({'meets' if ms <= target else 'misses'} {target})"
        for what, ms, target in (
            ("a token with a shared cache", token, TOKEN_TARGET_MS),
            ("a prompt", prompt, PROMPT_TARGET_MS),
        )
    )


def race(
    network: Decoder | None = None,
    contexts: Sequence[int] = (128, 4096),
    tokens: int = 40,
    *,
    as_json: bool = False,
) -> bool:
    """Whether epkit finished every case."""
    network, ours, first_logits = network or Decoder(), [], {}
    model = build(network, _HALF, positions=max(contexts) + _SPARE)[0]
    for runtime in runtimes():
        session = session_on_card(runtime, model)
        for context, is_shared in itertools.product(contexts, (True, False)):
            row = {"runtime": runtime.__name__, "context": context, "is_shared": is_shared}
            try:
                times, logits = _generate(runtime, session, network, context, tokens, is_shared)
                row |= times | {
                    "differs": difference(logits, first_logits.setdefault(context, logits))
                }
            except Exception as problem:
                row |= failure(problem)
            print(json.dumps(row) if as_json else describe(row), flush=True)
            ours += [row] * (runtime.__name__ == OURS)
    finished = not any("failed" in row for row in ours)
    if finished and not as_json:
        print(verdict(ours))
    return finished
