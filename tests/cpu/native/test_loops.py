"""Loops whose trips all run in C."""

import os
import threading

import numpy as np
import pytest

import epkit
from epkit_cpu.plan.native_body import NativeBody
from tests.support.models import floats
from tests.support.native import builds, cpu_session
from tests.support.oracles import assert_same, run_plain
from tests.support.symbolic import parsed


@pytest.fixture
def trips_in_python(monkeypatch):
    trips, once = [], NativeBody.__call__
    monkeypatch.setattr(NativeBody, "__call__", lambda *given: trips.append(1) or once(*given))
    return trips


def check(text, trips_in_python, *, is_native=True, **feeds):
    model, feeds = parsed(text), {name: np.asarray(item) for name, item in feeds.items()}
    before = {name: array.copy() for name, array in feeds.items()}
    assert_same(cpu_session(model, kernels=builds()[0]).run(None, feeds), run_plain(model, before))
    assert_same(list(feeds.values()), list(before.values()), rtol=0, atol=0)
    # An emulated kernel is reached through Python.
    assert bool(trips_in_python) == (not is_native) or "EPKIT_TEST_EMULATOR" in os.environ


RECURRENCE = """(float[t, 3] x, float[3] start, int64 most) => (end, olds, news, counts) {
    end, olds, news, counts = Loop(most, , start) <
        body = b (int64 i, bool go, float[3] old) => (on, new, first, second, third) {
            row = Gather(x, i)  sum = Add(row, old)  new = Tanh(sum)  on = Identity(go)
            first = Identity(old)  second = Identity(new)  third = Identity(i) }> }"""


@pytest.mark.parametrize("trips", [1, 2, 256, 257, 700])
def test_state_and_rows_that_are_the_same_tensor(trips_in_python, trips):
    check(RECURRENCE, trips_in_python, x=floats(700, 3), start=floats(3), most=trips)


def test_a_fault_in_a_late_trip_is_reported():
    feeds = {"x": floats(300, 3), "start": floats(3), "most": np.array(400)}
    with pytest.raises(epkit.RunError, match="index 300 is out of range"):
        cpu_session(parsed(RECURRENCE), kernels=builds()[0]).run(None, feeds)


COUNTING = """(float start, float bound, bool go) => (end, seen) <float one = {1}> {
    end, seen = Loop("", go, start) <body = b (int64 i, bool c, float old) => (on, new, row) {
        new = Add(old, one)  on = Less(new, bound)  row = Neg(new) }> }"""


@pytest.mark.parametrize("bound", [0, 5, 256, 513])
def test_the_body_ends_the_loop(trips_in_python, bound):
    check(COUNTING, trips_in_python, start=np.float32(0), bound=np.float32(bound), go=True)


def test_an_endless_loop_can_be_stopped():
    text = """(float x, bool go) => (y) { y = Loop("", go, x) <
        body = b (int64 i, bool c, float old) => (on, new) {
            new = Neg(old)  on = Identity(c) }> }"""
    session, options = cpu_session(parsed(text), kernels=builds()[0]), epkit.RunOptions()
    threading.Timer(0.1, setattr, (options, "terminate", True)).start()
    with pytest.raises(epkit.Cancelled):
        session.run(None, {"x": floats(), "go": np.array(True)}, options)


@pytest.mark.parametrize(
    ("body", "is_native"),
    [
        ("p = Identity(a)  q = Add(a, b)", True),
        ("p = Add(a, b)  q = Identity(p)", True),
        ("p = Identity(b)  q = Add(a, b)", False),
        ("p = Concat<axis = 0>(a, b)  q = Neg(b)", False),
    ],
    ids=["kept", "shared", "handed on", "growing"],
)
def test_two_states(trips_in_python, body, is_native):
    text = f"""(float[2] x) => (y, z) <int64 most = {{5}}> {{ y, z = Loop(most, , x, x) <
        body = b (int64 i, bool c, a, b) => (on, p, q) {{ on = Identity(c)  {body} }}> }}"""
    check(text, trips_in_python, is_native=is_native, x=floats(2))


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("backward", [0, 1])
def test_scans_along_any_axis_either_way(trips_in_python, axis, backward):
    text = f"""(float[4] start, float[4, 4] x, float[4, 4] w) => (end, rows, same) {{
        end, rows, same = Scan(start, x, x) <num_scan_inputs = 2,
            scan_input_axes = [{axis}, 0], scan_input_directions = [{backward}, 1],
            scan_output_axes = [0, {axis}], scan_output_directions = [1, {backward}],
            body = b (old, a, b) => (new, row, kept) {{
                mixed = MatMul(old, w)  new = Add(mixed, a)  row = Mul(new, b)  kept = Identity(a)
            }}> }}"""
    check(text, trips_in_python, start=floats(4), x=floats(4, 4), w=floats(4, 4, seed=1))
