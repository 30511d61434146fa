"""Stopping a run that would otherwise never end, or not for an hour."""

import signal
import sys
import threading

import numpy as np
import pytest

import epkit
from tests.support.models import floats, make_model, node
from tests.support.platforms import press_ctrl_c
from tests.support.providers import session_on
from tests.support.symbolic import parsed

LOOP = parsed("""(int64 count, float[1] x) => (y) {
    y = Loop(count, "", x) <body = b (int64 i, bool c, float[1] s) => (c, t) { t = Neg(s) }>
}""")
# Each attention costs the square of the length, and needs memory only for the length.
ATTENTIONS = make_model(
    [node("Attention", f"x{i} x{i} x{i}", f"x{i + 1}") for i in range(2)],
    {"x0": (np.float32, [1, 1, "n", 4])},
    "x2",
    opset=23,
)
ONE = np.ones((1, 1, 1, 4), np.float32)


def loop():
    return LOOP, {"count": 2**62, "x": [1]}, {"count": 3, "x": [1]}, -1


def long_step():
    return ATTENTIONS, {"x0": np.ones((1, 1, 2**21, 4), np.float32)}, {"x0": ONE}, 1


def suppression():
    """Empty boxes never overlap, so each is held against all before it."""
    inputs = {"boxes": (np.float32, [1, "n", 4]), "scores": (np.float32, [1, 1, "n"])}
    only = node("NonMaxSuppression", "boxes scores most", "y")
    endless, brief = (
        {"boxes": np.zeros((1, n, 4), np.float32), "scores": np.ones((1, 1, n), np.float32)}
        for n in (2**22, 1)
    )
    return make_model([only], inputs, "y", {"most": [2**62]}), endless, brief, 0


@pytest.mark.parametrize("case", [loop, long_step, suppression])
def test_terminate(case):
    model, endless, brief, answer = case()
    session, options = session_on(model), epkit.RunOptions()
    threading.Timer(0.2, setattr, (options, "terminate", True)).start()
    with pytest.raises(epkit.Cancelled):
        session.run(None, endless, options)
    options.terminate = False
    np.testing.assert_allclose(session.run(None, brief, options)[0], answer)


@pytest.mark.parametrize("case", [loop, long_step, suppression])
def test_ctrl_c(case):
    model, endless, brief, answer = case()
    session = session_on(model)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.2, press_ctrl_c).start()
            session.run(None, endless)
    finally:
        signal.signal(signal.SIGINT, previous)
    np.testing.assert_allclose(session.run(None, brief)[0], answer)


def test_a_run_releases_the_gil(model):
    """With no forced switches, the other thread can go on only if the run lets it."""
    session, feeds = session_on(model), {"x": floats(512, 256)}
    session.run(None, feeds)
    go, went = threading.Event(), []
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        threading.Thread(target=lambda: went.append(go.wait())).start()
        go.set()
        for _ in range(2000):
            if went:
                break
            session.run(None, feeds)
        assert went
    finally:
        sys.setswitchinterval(interval)
