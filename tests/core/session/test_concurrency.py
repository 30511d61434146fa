"""One session among many threads, and across a fork."""

import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import epkit
from tests.support.models import floats, make_model, node
from tests.support.oracles import assert_same, run_plain
from tests.support.platforms import needs_fork
from tests.support.providers import session_on
from tests.support.symbolic import parsed

NODES = [
    node("MatMul", "x w", "p"),
    node("Add", "p other", "s"),
    node("Softmax", "s", "y"),
    node("Greater", "other zero", "positive"),
    node("NonZero", "positive", "at"),
    node("Neg", "at", "z"),
]
INPUTS = {"x": (np.float32, ["n", 256]), "other": (np.float32, ["n", "k"])}
MODEL = make_model(NODES, INPUTS, "y z", {"w": floats(256, 256) / 16, "zero": np.float32(0)})
ENDLESS = parsed("""(float[1] x) => (y) {
    y = Loop("", "", x) <body = b (int64 i, bool c, float[1] s) => (c, t) { t = Neg(s) }>
}""")

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def feeds_for(rows):
    """Every third size breaks the assumption that the two inputs have equal rows."""
    return {"x": floats(rows, 256), "other": floats(rows if rows % 3 else 1, 1)}


def check(session, rows):
    assert_same(session.run(None, feeds_for(rows)), run_plain(MODEL, feeds_for(rows)))


def exit_code_of_child(function, *arguments):
    child = multiprocessing.get_context("fork").Process(target=function, args=arguments)
    child.start()
    child.join(30)
    child.kill()
    return child.exitcode


@pytest.fixture
def eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def test_threads_that_plan_bind_and_run_at_once(eager_switching):
    session = session_on(MODEL)
    feed_sets = [feeds_for(rows) for rows in range(140)]
    with ThreadPoolExecutor(8) as pool:
        outputs = list(pool.map(lambda feeds: session.run(None, feeds), feed_sets * 2))
    alone = session_on(MODEL)
    assert_same(outputs, [alone.run(None, feeds) for feeds in feed_sets] * 2)


@needs_fork
def test_a_child_uses_its_parents_session():
    session = session_on(MODEL)
    check(session, 200)
    assert exit_code_of_child(check, session, 201) == 0
    check(session, 202)


@needs_fork
def test_a_fork_while_another_thread_is_planning():
    reached, resume = threading.Event(), threading.Event()

    def infer(x):
        if threading.current_thread() is not threading.main_thread():
            reached.set()
            resume.wait()
        return x

    epkit.custom_operator("Same", domain="com.example.forks", infer=infer)(lambda x: x)
    only = node("Same", "x", "y", domain="com.example.forks")
    session = session_on(make_model([only], {"x": (np.float32, None)}, "y"))
    with ThreadPoolExecutor(1) as pool:
        parents = pool.submit(session.run, None, {"x": floats(2)})
        assert reached.wait(30)
        code = exit_code_of_child(session.run, None, {"x": floats(2, 2)})
        resume.set()
    assert code == 0
    assert_same(parents.result(), [floats(2)])


def test_another_thread_stops_an_endless_loop():
    session, options = session_on(ENDLESS), epkit.RunOptions()
    threading.Timer(0.02, setattr, (options, "terminate", True)).start()
    with pytest.raises(epkit.Cancelled):
        session.run(None, {"x": floats(1)}, options)
