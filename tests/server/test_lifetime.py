"""Memory and files go back, without the cycle collector."""

import os
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import epkit
from epkit_cpu.plan.memory import Arenas
from epkit_cpu.plan.slabs import Slabs
from tests.support.models import floats, make_model, node
from tests.support.processes import descriptors
from tests.support.providers import NumpyFactory, operators, session_on
from tests.support.saving import SaverFactory

MIB = 2**20
SIDE = 1200  # a model of this size stays open


@pytest.fixture
def held(no_collector, monkeypatch):
    """The MiB that were allocated since the test began, and are not freed."""
    in_slabs, piece = weakref.WeakKeyDictionary(), Slabs._piece  # which tracemalloc cannot see

    def counted(slabs, size):
        array, use = piece(slabs, size)
        in_slabs[array.base.obj] = in_slabs.get(array.base.obj, 0) + size
        return array, use

    monkeypatch.setattr(Slabs, "_piece", counted)
    tracemalloc.start()
    yield lambda: (tracemalloc.get_traced_memory()[0] + sum(in_slabs.values())) / MIB
    tracemalloc.stop()


def is_open(path):
    return any(os.path.samestat(status, path.stat()) for status in descriptors().values())


@pytest.fixture
def large(tmp_path):
    """A product, a chain, a branch and a second stage, each with a weight of its own."""
    branch = onnx.helper.make_graph(
        [node("MatMul", "s u", "t")], "branch", [], [onnx.ValueInfoProto(name="t")]
    )
    nodes = [
        node("MatMul", "x w", "p"),
        node("Tanh", "p", "q"),
        node("Mul", "q v", "s"),
        node("If", "c", "y", then_branch=branch, else_branch=branch),
        node("NonZero", "y", "at"),
        node("Neg", "at", "z"),
    ]
    weights = {name: floats(SIDE, SIDE) / 64 for name in "wv"} | {"u": floats(SIDE, 4)}
    inputs = {"x": (np.float32, ["n", SIDE]), "c": (np.bool_, [])}
    onnx.save(make_model(nodes, inputs, "y z", weights), tmp_path / "large.onnx")
    epkit.InferenceSession(tmp_path / "large.onnx")  # so that imports are not counted
    return tmp_path / "large.onnx"


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("ending", ["drop", "close", "with"])
def test_a_session_that_ends_frees_its_memory_and_its_file(large, held, ending, split):
    session = epkit.InferenceSession(large, providers=[Tanh()] if split else ["cpu"])
    session.run(None, {"x": floats(1, SIDE), "c": True})
    assert held() > 10
    assert is_open(large)
    if ending == "drop":
        del session
    elif ending == "close":
        session.close()
    else:
        with session:
            pass
    assert held() < 2
    assert not is_open(large)


class Tanh(NumpyFactory):
    """Takes Tanh, and keeps no note of the graphs that it sees."""

    def __init__(self):
        super().__init__(operators("Tanh"))

    offered = compiled = property(lambda self: [], lambda self, _: None)


def test_the_system_gets_a_sessions_memory_back(python):
    python("""
        import numpy as np, epkit, psutil
        from onnx import helper, numpy_helper, save

        def resident():
            return psutil.Process().memory_info().rss / 2**20

        weight = np.full((512, 512), 0.1, np.float32)  # which 16 bits cannot hold
        nodes = [helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"x{i + 1}"]) for i in range(40)]
        weights = [numpy_helper.from_array(weight * i, f"w{i}") for i in range(40)]
        x, y = ([helper.make_tensor_value_info(n, 1, [1, 512])] for n in ("x0", "x40"))
        save(helper.make_model(helper.make_graph(nodes, "g", x, y, weights)), "deep.onnx")
        del weights
        for end in (lambda: sessions[0].close(), lambda: sessions.clear()):
            sessions = [epkit.InferenceSession("deep.onnx")]
            later = [bytes(2**19) for _ in range(8)]  # keeps the top of the heap in use
            before = resident()
            end()
            assert before - resident() > 35, (before, resident())
    """)


def test_a_closed_session_says_so(path):
    session = epkit.InferenceSession(path)
    binding = session.io_binding()
    binding.bind_output("y")
    session.close()
    session.close()
    for use in (
        lambda: session.run(None, {"x": floats(1, 256)}),
        lambda: session.run_with_iobinding(binding),
        session.get_inputs,
        session.set_providers,
        session.__getstate__,
    ):
        with pytest.raises(epkit.InvalidArgument, match="closed"):
            use()


def test_closing_lets_a_run_in_progress_finish():
    inside, closed = threading.Event(), threading.Event()

    @epkit.custom_operator("Wait", domain="com.example.closing", infer=lambda x: x)
    def wait(x):
        inside.set()
        assert closed.wait(30)
        return x

    nodes = [node("Wait", "x", "a", domain="com.example.closing"), node("Neg", "a", "y")]
    session = session_on(make_model(nodes, {"x": floats(2)}, "y"))
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(session.run, None, {"x": floats(2)})
        assert inside.wait(30)
        session.close()
        closed.set()
    np.testing.assert_array_equal(running.result()[0], -floats(2))


@pytest.mark.parametrize("small_has_another_plan", [False, True])
def test_memory_goes_back_within_twenty_small_runs(held, small_has_another_plan):
    nodes = [node("Add", "x b", "s"), node("Softmax", "s", "t"), node("ReduceMax", "t", "y")]
    session = session_on(make_model(nodes, dict.fromkeys("xb", (np.float32, ["n", 256])), "y"))
    before = held()
    session.run(None, dict.fromkeys("xb", np.zeros((2**15, 256), np.float32)))
    assert held() - before > 30
    for _ in range(20):
        session.run(
            None, {"x": floats(2, 256), "b": floats(1 if small_has_another_plan else 2, 256)}
        )
    assert held() - before < 2


def test_an_arena_that_concurrent_runs_left_idle_goes_too(held):
    arenas = Arenas()
    for arena in [arenas.take(32 * MIB, user=0), arenas.take(64, user=0)]:
        arenas.give_back(arena)
    assert held() > 30
    for _ in range(20):
        arenas.give_back(arenas.take(64, user=0))
    assert held() < 1


def test_many_small_stages_do_not_cost_a_large_one_its_arena():
    arenas, used = Arenas(), []
    for _ in range(40):
        used.append(arenas.take(32 * MIB, user=0))
        arenas.give_back(used[-1])
        for stage in range(1, 200):
            arenas.give_back(arenas.take(64, stage))
    assert all(arena is used[0] for arena in used)


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize("output", ["big", "small"])
def test_a_failed_allocation_is_an_exception(native, output):
    nodes = [
        node("Expand", "x shape", "wide"),
        node("Softmax", "wide", "big"),
        node("ReduceMax", "big", "small"),
    ]
    model = make_model(nodes, {"x": floats(1), "shape": (np.int64, [2])}, output)
    session = session_on(model, ("cpu", {"native": native}))
    with pytest.raises(epkit.RunError, match="memory"):
        session.run(None, {"x": floats(1), "shape": [2**30, 2**16]})
    assert session.run(None, {"x": floats(1), "shape": [1, 1]})[0].item() == 1


def test_the_reason_why_a_provider_is_unusable_keeps_no_session_alive(model, no_collector):
    epkit.register_execution_provider(SaverFactory(chip=0))
    try:
        session = weakref.ref(epkit.InferenceSession(model.SerializeToString()))
        assert session() is None
    finally:
        epkit.unregister_execution_provider("saver")
