import gc
import json
import weakref
from pathlib import Path

import numpy as np
import onnx
import pytest

import epkit
from epkit_api import ProfileEvent
from epkit_api.toolkit.specializer import MAX_VARIANTS
from epkit_cpu.plan import weights
from tests.support.models import floats, make_model, node
from tests.support.native import run_with_steps
from tests.support.providers import CPU, NumpyFactory, NumpyProvider, operators, session_on

NUMPY = "NumpyExecutionProvider"


@pytest.fixture
def model():
    nodes = [
        node("Neg", "w", "folded", name="fold"),
        node("Mul", "x folded", "a", name="mul"),
        node("Tanh", "a", "y", name="tanh"),
    ]
    model = make_model(nodes, {"x": (np.float32, ["n", "m"])}, "y", {"w": np.float32(2)})
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    return model


def check(session, *shape):
    x = floats(*shape)
    np.testing.assert_allclose(session.run(None, {"x": x})[0], np.tanh(-2 * x), atol=1e-5)


def test_overrides_let_a_static_provider_compile_at_once(model):
    factory, options = NumpyFactory(operators("Mul"), static_shapes=True), epkit.SessionOptions()
    options.add_free_dimension_override_by_denotation("data_batch", 2)
    options.add_free_dimension_override_by_name("m", 5)
    session = session_on(model, factory, options=options)
    assert session.get_inputs()[0].shape == [2, 5]
    assert session.placement().counts() == {NUMPY: 1, CPU: 1}
    check(session, 2, 5)
    with pytest.raises(epkit.InvalidArgument, match=r"shape \[2, 5\]"):
        check(session, 3, 5)
    options.add_free_dimension_override_by_name("mm", 3)
    with pytest.warns(RuntimeWarning, match="Did you mean 'm'"):
        check(session_on(model, options=options), 2, 5)
    options.dimensions_by_name = {"n": 3}
    with pytest.raises(epkit.InvalidArgument, match="cannot be both"):
        session_on(model, options=options)


def test_the_cache_of_shapes_is_bounded(model):
    programs = []

    def wrap(partition, run):
        programs.append(weakref.ref(run))
        return run

    session = session_on(model, NumpyFactory(operators("Mul"), static_shapes=True, wrap=wrap))
    assert session.placement()["mul"].status == "pending"
    for size in [*range(1, 2 * MAX_VARIANTS + 1), 1, 2 * MAX_VARIANTS]:
        check(session, size, 2)
    assert session.placement()["mul"].provider == NUMPY
    assert len(programs) == 2 * MAX_VARIANTS
    gc.collect()
    assert sum(program() is not None for program in programs) == MAX_VARIANTS


def test_providers_and_users_read_the_models_metadata(model):
    model.producer_name, model.model_version = "maker", 7
    onnx.helper.set_model_props(model, {"key": "value"})
    factory = NumpyFactory(operators("Mul"))
    metadata = session_on(model, factory).get_modelmeta()
    assert (metadata.producer_name, metadata.version) == ("maker", 7)
    assert metadata.custom_metadata_map == {"key": "value"}
    assert factory.offered[0].get_model_metadata() == metadata
    assert factory.compiled[0].get_model_metadata() == metadata


def test_the_assignment_leaves_folded_nodes_out(model):
    session = session_on(model, NumpyFactory(operators("Mul")))
    parts = session.get_provider_graph_assignment_info()
    listed = [(p.ep_name, [(n.name, n.op_type) for n in p.get_nodes()]) for p in parts]
    assert listed == [(NUMPY, [("mul", "Mul")]), (CPU, [("tanh", "Tanh")])]
    assert session.placement()["fold"].status == "folded"
    assert session.placement().share("numpy") == 0.5


def test_a_providers_events_join_the_profile(model, tmp_path, monkeypatch):
    bases = []
    event = ProfileEvent("kernel", "device", 5000, 2000, 1, {"grid": 3})
    monkeypatch.setattr(NumpyProvider, "start_profiling", lambda self, base: bases.append(base))
    monkeypatch.setattr(NumpyProvider, "end_profiling", lambda self: [event])
    options = epkit.SessionOptions(enable_profiling=True, profile_file_prefix=str(tmp_path / "p"))
    session = session_on(model, NumpyFactory(operators("Mul")), options=options)
    check(session, 2, 2)
    assert bases == [session.get_profiling_start_time_ns()] != [0]
    rows = {row["name"]: row for row in json.loads(Path(session.end_profiling()).read_text())}
    assert {"model_run", NUMPY, CPU} <= rows.keys()
    assert (rows["kernel"]["ts"], rows["kernel"]["dur"]) == (5, 2)
    assert rows["kernel"]["args"] == {"provider": NUMPY, "grid": 3}
    assert session.end_profiling() == ""


def test_sessions_on_the_cpu_share_packed_weights(tmp_path, monkeypatch):
    packed, original = [], weights.shared
    monkeypatch.setattr(weights, "shared", lambda *a: packed.append(original(*a)) or packed[-1])
    model = make_model(
        [node("MatMul", "x w", "y")], {"x": floats(4, 64)}, "y", {"w": floats(64, 64)}
    )
    onnx.save(model, tmp_path / "m.onnx")
    for _ in range(2):
        session = epkit.InferenceSession(tmp_path / "m.onnx", providers=["cpu"])
        (y,) = session.run(None, {"x": floats(4, 64)})
        np.testing.assert_allclose(y, floats(4, 64) @ floats(64, 64), atol=1e-4)
    assert len(packed) >= 2
    assert all(array is packed[0] for array in packed)


@pytest.mark.parametrize(("limit", "steps"), [("0", 3), ("1", 2), (None, 1)])
def test_the_fallback_makes_no_rewrites_past_the_limit(limit, steps):
    nodes = [node("Softmax", "w", "a"), node("Softmax", "a", "b"), node("Mul", "x b", "y")]
    model = make_model(nodes, {"x": floats(3)}, "y", {"w": floats(3)})
    options = epkit.SessionOptions()
    if limit:
        options.add_session_config_entry("epkit.max_rewrites", limit)
    session = session_on(model, "cpu", options=options)
    (y,), ran = run_with_steps(session, {"x": floats(3)})
    twice = np.exp(np.exp(floats(3)) / np.exp(floats(3)).sum())
    np.testing.assert_allclose(y, floats(3) * twice / twice.sum(), 1e-6)
    assert len(ran) == steps == session.placement().counts()[CPU]
