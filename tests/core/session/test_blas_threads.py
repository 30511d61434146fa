"""`intra_op_num_threads` binds numpy's BLAS library while an operator uses it, and no longer."""

import ast
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
from threadpoolctl import ThreadpoolController

import epkit
import epkit_cpu
from epkit_api.toolkit import blas
from tests.support.models import floats, make_model, node, single_op
from tests.support.platforms import needs_fork

X, USERS = floats(64, 64).astype(float) / 8, 5
LIBRARIES = ThreadpoolController().select(user_api="blas")
NUMPYS = next(lib for lib in LIBRARIES.lib_controllers if "numpy" in Path(lib.filepath).parent.name)

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture(autouse=True)
def users_own_count():
    with LIBRARIES.limit(limits=USERS):
        yield


@pytest.fixture
def counts(monkeypatch):
    """The library's count at each call that it might spread."""
    seen, apply_limit = [], blas.apply_thread_limit

    def apply():
        apply_limit()
        seen.append(NUMPYS.get_num_threads())

    monkeypatch.setattr(blas, "apply_thread_limit", apply)
    return seen


def limited(model, threads, providers=None):
    options = epkit.SessionOptions(intra_op_num_threads=threads)
    return epkit.InferenceSession(model.SerializeToString(), options, providers)


def calling(function, threads):
    """A run that calls `function` from within an operator."""
    name = f"Call{id(function)}"
    epkit.custom_operator(name, domain="com.example.blas")(lambda x: function() or x)
    session = limited(
        make_model([node(name, "x", "y", domain="com.example.blas")], {"x": X}, "y"), threads
    )
    return lambda: session.run(None, {"x": X})


@pytest.mark.parametrize(("threads", "wanted"), [(1, 1), (3, 3), (9, USERS), (0, USERS)])
@pytest.mark.parametrize(
    ("model", "feeds"),
    [
        single_op("MatMul", X, X),
        single_op("Einsum", X, X, equation="ij,kj->ik"),
        single_op("Conv", X.reshape(1, 64, 64), X.reshape(64, 64, 1)),
        single_op("RNN", X[None], X[None], X[None], hidden_size=64),
        single_op("Det", X),
        (make_model([node("MatMul", "w w", "y")], {}, "y", {"w": X}), {}),
    ],
)
def test_operators_and_folding(counts, model, feeds, threads, wanted):
    limited(model, threads, [("cpu", {"native": False})]).run(None, feeds)
    assert set(counts) == {wanted}
    assert NUMPYS.get_num_threads() == USERS


def test_no_operator_goes_around_the_limit():
    folder = Path(epkit_cpu.__file__).parent / "reference"
    spreading = {"dot", "inner", "linalg", "matmul", "tensordot", "vdot", "vecdot"}

    def reaches_blas(item):
        is_numpys = isinstance(item, ast.Attribute) and ast.unparse(item.value) == "np"
        return isinstance(item, ast.MatMult) or (is_numpys and item.attr in spreading)

    for file in folder.rglob("*.py"):
        for function in ast.walk(ast.parse(file.read_text())):
            if isinstance(function, ast.FunctionDef) and any(map(reaches_blas, ast.walk(function))):
                assert "call_blas(" in ast.unparse(function), f"{file.name}: {function.name}"


def test_a_failure_lifts_the_limit():
    with pytest.raises(epkit.RunError):
        calling(lambda: 1 / 0, 1)()
    assert NUMPYS.get_num_threads() == USERS


@pytest.fixture
def start():
    """Starts a run on another thread. It stays inside an operator until the result is called."""
    ends = []

    def begin(threads):
        reached, resume = threading.Event(), threading.Event()
        ends.append(resume)
        run = pool.submit(calling(lambda: reached.set() or (resume.wait() and None), threads))
        assert reached.wait(30)
        return lambda: resume.set() or run.result()

    with ThreadPoolExecutor(2) as pool:
        yield begin
        for end in ends:
            end.set()


@pytest.mark.parametrize(("first", "second"), [(1, 3), (3, 1)])
def test_runs_that_overlap(start, first, second):
    end_first, end_second = start(first), start(second)
    assert NUMPYS.get_num_threads() == 1
    end_first()
    assert NUMPYS.get_num_threads() == second
    end_second()
    assert NUMPYS.get_num_threads() == USERS


def test_a_count_that_the_user_sets_meanwhile_stays(start):
    end = start(1)
    LIBRARIES.limit(limits=2)
    end()
    assert NUMPYS.get_num_threads() == 2


@needs_fork
def test_a_forked_child_gets_the_users_count(start):
    start(1)
    if not (child := os.fork()):
        os._exit(NUMPYS.get_num_threads())
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == USERS


@needs_fork
def test_a_fork_waits_for_a_product(monkeypatch):
    """The product ends only once the fork is seen to wait for it."""
    reached, is_awaited, ended = threading.Event(), threading.Event(), []
    monkeypatch.setattr(blas, "time", SimpleNamespace(sleep=lambda _: is_awaited.set()))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(blas.call_blas, lambda: reached.set() or ended.append(is_awaited.wait()))
        assert reached.wait(30)
        if not (child := os.fork()):
            os._exit(len(ended))
        is_awaited.set()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1


def test_a_model_without_large_products_never_looks_for_the_library():
    model, _ = single_op("MatMul", X[:4, :4], X[:4, :4])
    program = f"""
import sys, numpy, epkit
options = epkit.SessionOptions(intra_op_num_threads=1)
session = epkit.InferenceSession({model.SerializeToString()!r}, options)
session.run(None, dict.fromkeys(["x0", "x1"], numpy.ones((4, 4))))
assert "threadpoolctl" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
