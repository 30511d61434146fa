"""GreedySearch and Sampling, which follow one sequence for each prompt."""

import math
from collections.abc import Iterator

import numpy as np

from epkit_api.graph import Array
from epkit_api.toolkit.sampling import Sampler
from epkit_api.toolkit.search.constraints import Constraints
from epkit_api.toolkit.search.decoders import Decoder
from epkit_api.toolkit.search.request import Request

_MODULUS, _MULTIPLIER = 2**31 - 1, 16807


def single_search(request: Request, decoder: Decoder) -> list[Array]:
    """The end token is not kept: padding stands in its place."""
    (batch, start), sampler = decoder.prompt.shape, _sampler(request)
    sequences = np.full((batch, request.max_length), request.pad, np.int32)
    sequences[:, :start] = decoder.prompt
    has_ended = np.zeros(batch, bool)
    scores = decoder.start()
    constraints = Constraints(request, decoder.prompt, scores.shape[1])
    for length in range(start, request.max_length):
        if length > start:
            scores = decoder.step(sequences[:, :length])
        constraints.apply(scores, sequences[:, :length])
        tokens = sampler.choose(scores)
        has_ended |= tokens == request.eos
        if has_ended.all():
            break
        sequences[:, length] = np.where(has_ended, request.pad, tokens)
    return [sequences]


def _sampler(request: Request) -> Sampler:
    if request.node.op_type != "Sampling":
        return Sampler()
    attributes = request.attributes
    return Sampler(
        temperature=1,  # it is one of the constraints, since it precedes the presence penalty
        top_p=min(max(attributes["top_p"], math.ulp(0)), 1),
        min_kept=1 if attributes["custom"] else attributes["min_tokens_to_keep"],
        uniform=_chances(int(request.number("seed", 0))).__next__,
    )


def _chances(seed: int) -> Iterator[float]:
    """Park and Miller's generator, two draws to a number: a seed gives ONNX Runtime's tokens."""
    state, span = seed % _MODULUS or 1, _MODULUS - 1
    while True:
        low = state * _MULTIPLIER % _MODULUS
        state = low * _MULTIPLIER % _MODULUS
        yield (low - 1 + (state - 1) * span) / span**2
