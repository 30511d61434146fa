"""Each failure on onnxruntime, on epkit, and on epkit under the alias."""

import pickle
import subprocess
import sys
from pathlib import Path

import onnxruntime
import pytest

import epkit
from epkit.alias.errors import CLASSES
from tests.server.failures import FAILURES, raised_by

UNDER_THE_ALIAS = """
import pickle, runpy, sys
import onnxruntime

table = runpy.run_path(sys.argv[1])
errors = {name: table["raised_by"](onnxruntime, name) for name in table["FAILURES"]}
sys.stdout.buffer.write(pickle.dumps(errors))
"""
OWN = [
    kind
    for name in epkit.__all__
    if isinstance(kind := getattr(epkit, name), type) and issubclass(kind, Exception)
]


@pytest.fixture(scope="module")
def aliased(tmp_path_factory):
    """They come back pickled, as from a worker process."""
    table = Path(__file__).with_name("failures.py")
    command = [sys.executable, "-m", "epkit", "exec", "-c", UNDER_THE_ALIAS, table]
    return pickle.loads(subprocess.check_output(command, cwd=tmp_path_factory.mktemp("aliased")))


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_each_exception_of_onnxruntime_exists():
    members = vars(onnxruntime.capi.onnxruntime_pybind11_state).items()
    theirs = {n for n, kind in members if isinstance(kind, type) and issubclass(kind, Exception)}
    assert set(CLASSES) == theirs


@pytest.mark.parametrize("name", FAILURES)
def test_a_clause_for_either_runtime_catches_the_failure(aliased, name):
    error, theirs, ours = aliased[name], type(raised_by(onnxruntime, name)), raised_by(epkit, name)
    assert isinstance(error, CLASSES.get(theirs.__name__, theirs))
    assert isinstance(error, type(ours))
    assert [isinstance(error, kind) for kind in OWN] == [isinstance(ours, kind) for kind in OWN]
    assert isinstance(error, CLASSES["NoSuchFile"]) <= ("a missing file" in name)


@pytest.mark.parametrize(
    ("name", "other"),
    [
        ("a missing file", "InvalidProtobuf"),
        ("a missing file", "InvalidGraph"),
        ("a truncated file", "InvalidGraph"),
        ("a cycle", "InvalidProtobuf"),
        ("termination", "InvalidArgument"),
        ("too much memory", "InvalidArgument"),
        ("a wrong size", "RuntimeException"),
    ],
)
def test_a_clause_for_another_failure_does_not(aliased, name, other):
    assert not isinstance(aliased[name], CLASSES[other])
