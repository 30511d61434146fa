"""What BeamSearch, GreedySearch, Sampling and WhisperBeamSearch do around their subgraphs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from epkit_api.errors import RunError
from epkit_api.graph import Array, Node
from epkit_api.toolkit.search.beams import beam_search
from epkit_api.toolkit.search.decoders import decoder_for
from epkit_api.toolkit.search.request import Request
from epkit_api.toolkit.search.single import single_search


def run_search(
    node: Node,
    inputs: Sequence[Any],
    captures: list[Any],
    bodies: Mapping[str, Callable[[list[Any]], Sequence[Any]]],
) -> list[Array]:
    request = Request(node, inputs)
    decoder = decoder_for(request, lambda name, feeds: bodies[name](feeds + captures))
    length = decoder.prompt.shape[1]
    if request.max_length <= length:
        raise RunError(f"{node}: max_length is {request.max_length}, but the prompt has {length}")
    search = beam_search if "num_beams" in request.inputs else single_search
    with np.errstate(over="ignore", invalid="ignore"):  # banned tokens have the lowest float
        return search(request, decoder)
