"""A live session whose files are touched, or really changed."""

import os
import pickle

import numpy as np
import onnx
import pytest

import epkit
from epkit.loading import files
from tests.support.models import floats, make_model, node
from tests.support.oracles import assert_same
from tests.support.saving import SaverFactory

X, WEIGHT = floats(2, 1100), floats(1100, 1000) / 32


def touch(file):
    os.utime(file, ns=(0, 10**9))


def change(file):
    """One weight, leaving the size and the times as they were."""
    before = file.stat()
    with file.open("r+b") as opened:
        opened.seek(before.st_size // 2)
        opened.write(b"other")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.fixture(params=["m.onnx", "w.bin"])
def holder(request, tmp_path):
    """The file with the weight. The input has no rank, so each rank's plan reads it anew."""
    model = make_model([node("MatMul", "x w", "y")], {"x": (np.float32, None)}, "y", {"w": WEIGHT})
    is_external = request.param == "w.bin"
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=is_external, location="w.bin")
    return tmp_path / request.param


def session_of(holder):
    return epkit.InferenceSession(holder.with_name("m.onnx"), None, [SaverFactory(2, True)])


def check(session, x=X):
    assert_same(session.run(None, {"x": x}), [x @ WEIGHT])


@pytest.mark.parametrize("has_run", [False, True])
@pytest.mark.parametrize(
    "harmless",
    [
        touch,
        lambda file: file.chmod(0o400),
        lambda file: os.link(file, file.with_name("link")),
        lambda file: file.write_bytes(file.read_bytes()),
    ],
)
def test_the_same_bytes_give_the_same_answer(holder, harmless, has_run):
    session = session_of(holder)
    if has_run:
        check(session, X[0])
    harmless(holder)
    check(session)


@pytest.mark.parametrize("has_run", [False, True])
@pytest.mark.parametrize("shows_in_time", [False, True])
def test_other_bytes_are_an_error(holder, has_run, shows_in_time):
    session = session_of(holder)
    if has_run:
        check(session, X[0])
    change(holder)
    if shows_in_time:
        touch(holder)
    with pytest.raises(epkit.InvalidModel, match="has changed since"):
        session.set_providers(["cpu"])
        session.run(None, {"x": X})


def test_a_weight_is_read_once_for_all_sessions(tmp_path, monkeypatch):
    model = make_model([node("MatMul", "x w", "y")], {"x": X}, "y", {"w": WEIGHT, "no": -WEIGHT})
    onnx.save(model, tmp_path / "m.onnx")
    counts, read_at = [], files.read_at
    monkeypatch.setattr(files, "read_at", lambda *a: counts.append(read_at(*a)) or counts[-1])
    sessions = [epkit.InferenceSession(tmp_path / "m.onnx") for _ in range(2)]
    assert WEIGHT.nbytes <= sum(counts) < 1.1 * WEIGHT.nbytes
    touch(tmp_path / "m.onnx")
    sessions[1].set_providers([("cpu", {"native": False})])
    check(sessions[1])


def test_a_compiler_outlives_a_touch(holder):
    compiler = epkit.ModelCompiler(None, holder.with_name("m.onnx"))
    touch(holder)
    check(epkit.InferenceSession(compiler.compile_to_bytes()))


@pytest.mark.parametrize("small_file_bytes", [0, 1 << 30])
@pytest.mark.parametrize("holder", ["m.onnx"], indirect=True)
def test_a_pickle_tells_a_touch_from_a_change(holder, monkeypatch, small_file_bytes):
    monkeypatch.setattr(files, "SMALL_FILE_BYTES", small_file_bytes)
    pickled = pickle.dumps(epkit.InferenceSession(holder))
    touch(holder)
    check(pickle.loads(pickled))
    change(holder)
    with pytest.raises(epkit.InvalidModel, match="not the file"):
        pickle.loads(pickled)
