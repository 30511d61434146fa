"""Small runs reuse a frame from their second time on, which must never show."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import epkit
from epkit_api.errors import Cancelled
from tests.support.models import floats, make_model, node
from tests.support.native import cpu_session

TABLE = floats(5, 3)


@pytest.fixture
def session():
    nodes = [node("Gather", "table i", "rows"), node("Add", "rows x", "y")]
    inputs = {"i": (np.int64, ["n"]), "x": (np.float32, ["n", 3])}
    return cpu_session(make_model(nodes, inputs, "y rows", {"table": TABLE}))


def run(session, index, options=None):
    feeds = {"i": np.array([index]), "x": np.full((1, 3), index, np.float32)}
    return session.run(None, feeds, options)


def assert_right(outputs, index):
    np.testing.assert_array_equal(outputs, [TABLE[[index]] + index, TABLE[[index]]])


def test_results_outlive_later_runs(session):
    for index, outputs in enumerate([run(session, index) for index in range(5)]):
        assert_right(outputs, index)
        assert all(output.flags.owndata for output in outputs)


def test_a_failed_or_stopped_run_leaves_no_trace(session):
    stopping = epkit.RunOptions()
    for index in range(4):
        assert_right(run(session, index, stopping), index)
    stopping.terminate = True
    assert_right(run(session, 1), 1)
    with pytest.raises(Cancelled):
        run(session, 1, stopping)
    with pytest.raises(epkit.RunError, match="index 7 is out of range"):
        run(session, 7)
    assert_right(run(session, 2), 2)


def test_threads_do_not_share_a_frame(session):
    indices = [*range(5)] * 200
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda index: run(session, index), indices))
    for index, outputs in zip(indices, results, strict=True):
        assert_right(outputs, index)
