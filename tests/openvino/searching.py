"""Holding the OpenVINO provider to the plain path on one random graph."""

import random
import warnings

import numpy as np
import pytest

import epkit
from tests.openvino.operator_moves import MOVES, OPSETS
from tests.support.agreement import assert_agrees
from tests.support.openvino import DETOUR, on_openvino, open_session
from tests.support.random_graphs import RandomGraph
from tests.support.random_moves import THEMES

_LEAST_OPSETS = {
    "attention": 23,
    "deformable_convolution": 19,
    "einsum": 12,
    "fed_parameters": 18,
    "layer_normalization": 17,
    "loss": 12,
    "quantization": 10,
    "quantized_operator": 13,
    "quantized_product": 13,
    "rotary": 23,
    "sampling": 16,
    "signal": 17,
}


def drawn(theme, seed):
    """A graph of one of the shared themes, or of one operator."""
    name = f"openvino {theme} {seed}"
    if theme in THEMES:
        return RandomGraph(name, THEMES[theme])
    opset = random.Random(name).choice([v for v in OPSETS if v >= _LEAST_OPSETS.get(theme, 0)])
    return RandomGraph(name, [MOVES[theme]], opset=opset, length=1)


def check(graph, seed):
    """Assert that one session agrees on several inputs. True if OpenVINO answered one of them."""
    # OpenVINO fuses other patterns where it knows the sizes.
    is_static = seed % 5 == 4
    answered = False
    with warnings.catch_warnings(record=True) as detours:
        warnings.simplefilter("ignore")
        warnings.filterwarnings("error", ".*failed to compile")
        warnings.filterwarnings("always", f".*{DETOUR}")
        session = open_session(graph.model, num_of_threads=1, disable_dynamic_shapes=is_static)
        for feeds in _feed_sets(graph, 2 if is_static else 6):
            detours.clear()
            try:
                agreed = _assert_agrees(session, graph.model, feeds)
            except BaseException as error:
                error.add_note(f"seed {seed}, shapes {[array.shape for array in feeds.values()]}")
                raise
            answered |= agreed and not detours and bool(on_openvino(session))
    return answered


def _feed_sets(graph, shapes):
    """The last shapes come again, with other numbers and then with small ones.

    So a parameter that OpenVINO keeps from an earlier run shows, and an epsilon that it adds.
    """
    yield from graph.feed_sets(shapes)
    (feeds,) = graph.feed_sets(1)
    yield feeds
    yield {name: np.asarray(a / 4096) if a.dtype == np.float32 else a for name, a in feeds.items()}


def _assert_agrees(session, model, feeds):
    try:
        return assert_agrees(session, model, feeds)
    except epkit.InvalidArgument:  # numpy broadcasts some operands that ONNX forbids
        with pytest.raises(epkit.InvalidArgument):
            epkit.InferenceSession(model.SerializeToString(), providers=["cpu"]).run(None, feeds)
        return False
