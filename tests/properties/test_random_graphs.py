"""Random graphs give the plain path's answers, however they are rewritten, lowered and split.

EPKIT_TEST_SEEDS=2000 makes a long search of it.
"""

import os

import pytest

from tests.support.agreement import assert_agrees
from tests.support.native import builds, cpu_session
from tests.support.oracles import check_inference
from tests.support.providers import NumpyFactory, at_random, owners, session_on
from tests.support.random_graphs import RandomGraph
from tests.support.random_moves import THEMES

pytestmark = [
    pytest.mark.parametrize("seed", range(int(os.environ.get("EPKIT_TEST_SEEDS", "12")))),
    pytest.mark.parametrize("theme", THEMES),
]


def test_one_session_agrees_on_every_shape(theme, seed):
    graph = RandomGraph(f"{theme} {seed}", THEMES[theme])
    session = cpu_session(graph.model, kernels=builds()[seed % len(builds())])
    for index, feeds in enumerate(graph.feed_sets(6)):
        if assert_agrees(session, graph.model, feeds) and index == 0:
            check_inference(graph.model, feeds)


def test_random_claims_change_no_answer(theme, seed):
    graph = RandomGraph(f"split {theme} {seed}", THEMES[theme])
    first = NumpyFactory(at_random(seed, 0.3), name="First", static_shapes=seed % 4 == 0)
    second = NumpyFactory(at_random(seed + 0.5), name="Second")
    session = session_on(graph.model, first, second)
    for feeds in graph.feed_sets(3):
        assert_agrees(session, graph.model, feeds)
    placed = owners(session)
    for name, factory in (("First", first), ("Second", second)):
        compiled = {s for part in factory.compiled for node in part.nodes for s in node.sources}
        assert {node for node in placed if placed[node] == name} <= compiled
        assert factory.ran <= compiled
    outermost = {node.name for node in graph.model.graph.node}
    for node in session.placement().nodes:
        if node.name in outermost and node.provider == "CPUExecutionProvider":
            assert node.refusals.keys() == {first.name, second.name}, node
