"""A fork at a moment when another thread holds something that the child will need."""

import contextlib
import importlib
import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import onnx
import pytest

import epkit
from epkit.compiled import writer
from epkit.providers.registry import registry
from epkit_api.caching import cached_property
from epkit_api.toolkit import sharing
from tests.support.models import floats, make_model, node
from tests.support.platforms import needs_fork
from tests.support.saving import SaverFactory

pytestmark = [needs_fork, pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")]


def in_a_child(held_up, work):
    """Runs `work` in a child, forked while another thread is in the pause that `held_up` calls."""
    reached, resume = threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(held_up, lambda: reached.set() or resume.wait())
        assert reached.wait(30)
        child = multiprocessing.get_context("fork").Process(target=work)
        child.start()
        resume.set()
    other.result()
    child.join(30)
    child.kill()
    assert child.exitcode == 0


def test_a_property_that_is_being_computed():
    class Holder:
        def __init__(self, compute):
            self.compute = compute

        @cached_property
        def value(self):
            return self.compute()

    in_a_child(lambda pause: Holder(pause).value, lambda: sys.exit(Holder(int).value))


def test_the_locks_of_loading_and_compiling(tmp_path):
    model = make_model(
        [node("MatMul", "x w", "y")], {"x": floats(1, 64)}, "y", {"w": floats(64, 64)}
    )
    onnx.save(model, tmp_path / "m.onnx")

    def hold(pause):
        with contextlib.ExitStack() as stack:
            for lock in (sharing._lock, writer._groups_lock, registry()._lock):
                stack.enter_context(lock)
            pause()

    def work():
        epkit.InferenceSession(tmp_path / "m.onnx")
        epkit.register_execution_provider(SaverFactory())
        epkit.ModelCompiler(None, tmp_path / "m.onnx", providers=["saver"]).compile_to_file()

    in_a_child(hold, work)


def test_an_import_that_is_under_way(tmp_path, monkeypatch):
    (tmp_path / "half_done.py").write_text(
        "import sys\nvars(sys).pop('pause', int)()\nSTATUS = 0\n"
    )
    monkeypatch.syspath_prepend(tmp_path)

    def load(pause):
        sys.pause = pause
        importlib.import_module("half_done")

    in_a_child(load, lambda: sys.exit(importlib.import_module("half_done").STATUS))
    assert sys.modules.pop("half_done").STATUS == 0
