"""A machine that runs out of memory or descriptors blames neither the model nor a provider."""

import errno
import os

import importlib_metadata
import numpy as np
import onnx
import pytest

import epkit
from epkit.loading import files
from epkit.providers.registry import Entry
from epkit_api.plugins import load_plugins
from tests.support.models import floats, make_model, node
from tests.support.platforms import needs_posix
from tests.support.saving import Program, Saver, SaverFactory

X = floats(1, 1100)
PRODUCT = make_model([node("MatMul", "x w", "y")], {"x": X}, "y", {"w": floats(1100, 1000)})
NEGATION = make_model([node("Neg", "x", "y")], {"x": X}, "y").SerializeToString()
SHORTAGES = [
    (MemoryError(), epkit.OutOfMemory),
    (OSError(errno.EMFILE, "Too many open files"), OSError),
]


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


@pytest.fixture
def path(tmp_path):
    onnx.save(PRODUCT, tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


@pytest.mark.parametrize("most_bytes", [0, 1 << 20])
def test_no_memory_for_the_graph_or_for_a_weight(path, monkeypatch, most_bytes):
    room = files.empty_bytes
    monkeypatch.setattr(
        files, "empty_bytes", lambda size: room(size if size < most_bytes else 2**60)
    )
    with pytest.raises(epkit.OutOfMemory, match="not enough memory") as caught:
        epkit.InferenceSession(path)
    assert isinstance(caught.value, MemoryError) and isinstance(caught.value, epkit.RunError)


@needs_posix("limit on descriptors to lower")
def test_no_descriptor_for_the_model(path):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        with pytest.raises(OSError, match=os.strerror(errno.EMFILE)):
            epkit.InferenceSession(path)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.parametrize("run", ["run", "run_with_ort_values"])
def test_no_memory_to_make_a_feed_contiguous(run):
    model = make_model([node("Neg", "x", "y")], {"x": (np.float32, ["n"])}, "y")
    session = epkit.InferenceSession(model.SerializeToString())
    with pytest.raises(epkit.OutOfMemory):
        getattr(session, run)(None, {"x": np.broadcast_to(np.float32(1), 2**47)})


@pytest.mark.parametrize(("error", "kind"), [*SHORTAGES, (KeyboardInterrupt(), KeyboardInterrupt)])
@pytest.mark.parametrize(
    ("owner", "method"),
    [(Saver, "__init__"), (Saver, "get_capability"), (Saver, "compile"), (Program, "__call__")],
)
def test_inside_a_provider(monkeypatch, owner, method, error, kind):
    monkeypatch.setattr(owner, method, raising(error))
    options = epkit.SessionOptions(config_entries={"session.disable_cpu_ep_fallback": "1"})
    with pytest.raises(kind):
        epkit.InferenceSession(NEGATION, options, [SaverFactory()]).run(None, {"x": X})


@pytest.mark.parametrize(("error", "kind"), SHORTAGES)
@pytest.mark.parametrize("inferring", [False, True])
def test_inside_a_custom_operator(error, kind, inferring):
    infer = raising(error) if inferring else None
    epkit.custom_operator("Short", domain="com.example.short", infer=infer)(raising(error))
    model = make_model([node("Short", "x", "y", domain="com.example.short")], {"x": X}, "y")
    with pytest.raises(kind):
        epkit.InferenceSession(model.SerializeToString()).run(None, {"x": X})


@pytest.mark.parametrize("error", [error for error, _ in SHORTAGES])
def test_a_provider_is_not_written_off(monkeypatch, error):
    entry = Entry("SaverExecutionProvider", "tests", SaverFactory())
    with monkeypatch.context() as patch:
        patch.setattr(SaverFactory, "get_supported_devices", raising(error))
        patch.setattr(importlib_metadata.EntryPoint, "load", raising(error))
        for attempt in (load_plugins, lambda: entry.problem):
            with pytest.raises(type(error)):
                attempt()
    assert entry.problem is None
