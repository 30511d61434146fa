"""Random graphs give the plain path's answers. EPKIT_TEST_SEEDS=200 makes a long search of it."""

import os

import pytest

import epkit
from tests.support.agreement import assert_agrees
from tests.support.random_graphs import RandomGraph
from tests.support.random_moves import THEMES
from tests.support.rated import unweighed


@pytest.mark.filterwarnings("error:.*failed to compile")
def test_the_provider_changes_no_answer(factory):
    taken = 0
    for seed in range(int(os.environ.get("EPKIT_TEST_SEEDS", "2"))):
        for theme, moves in THEMES.items():
            graph = RandomGraph(f"cuda {theme} {seed}", moves)
            providers = [(factory, {"use_cudnn": seed % 2}), "cpu"]
            session = epkit.InferenceSession(
                graph.model.SerializeToString(), unweighed(), providers
            )
            for feeds in graph.feed_sets(4):
                assert_agrees(session, graph.model, feeds)
            taken += session.placement().counts().get(factory.name, 0)
    assert taken > 20
