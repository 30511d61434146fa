"""Sizes on which OpenVINO's kernels fail."""

import numpy as np
import pytest

import epkit
from epkit_openvino.plugin import OpenVinoFactory
from tests.support.models import floats, make_model, node
from tests.support.openvino import DETOUR, assert_right, on_openvino, open_session, refusals

pytestmark = pytest.mark.filterwarnings(f"error:.*{DETOUR}")

IMAGE = {"x": ("float32", ["n", 2, "h", "w"])}
POOL = {"kernel_shape": [2, 2], "strides": [2, 2]}
CLASSIFIER = make_model(
    [node("MaxPool", "x", "p", **POOL), node("GlobalAveragePool", "p", "y")], IMAGE, "y"
)


def compiled(model):
    providers = [(OpenVinoFactory(), {"device_type": "CPU"})]
    compiler = epkit.ModelCompiler(None, model.SerializeToString(), providers=providers)
    return open_session(compiler.compile_to_bytes())


def without_fallback(model):
    options = epkit.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    return open_session(model, options)


@pytest.mark.parametrize("shape", [(1, 2, 1, 8), (1, 2, 0, 8)])
def test_an_image_shorter_than_the_window_goes_to_the_cpu_provider(shape):
    for _ in ("compiled", "from the cache"):
        session = open_session(CLASSIFIER)
        with pytest.warns(RuntimeWarning, match=f"MaxPool.*{DETOUR}"):
            assert_right(session, CLASSIFIER, {"x": floats(*shape)})
        assert on_openvino(session) == ["MaxPool", "GlobalAveragePool"]
        assert_right(session, CLASSIFIER, {"x": floats(1, 2, 2, 8)})


def test_a_static_image_shorter_than_the_window_is_refused():
    feeds = {"x": floats(1, 2, 1, 8)}
    model = make_model([node("MaxPool", "x", "y", **POOL)], feeds, "y")
    session = open_session(model)
    assert "longer than its input" in refusals(session)["MaxPool"]
    assert session.run(None, feeds)[0].shape == (1, 2, 1, 4)


@pytest.mark.parametrize(
    ("opened", "message"), [(compiled, "compiled model"), (without_fallback, "forbids")]
)
def test_with_nowhere_else_to_run_only_an_empty_result_is_given(opened, message):
    session = opened(CLASSIFIER)
    with pytest.raises(epkit.RunError, match=f"longer than its input.*{message}"):
        session.run(None, {"x": floats(1, 2, 1, 8)})
    for batch in (0, 3):
        assert_right(session, CLASSIFIER, {"x": floats(batch, 2, 4, 4)})


def test_a_partition_that_sees_only_derived_sizes_checks_them():
    nodes = [
        node("MaxPool", "x", "half", **POOL),
        node("ReduceMax", "half axes", "top"),
        node("Conv", "top w", "c", pads=[1, 0, 0, 0]),
        node("ReduceSum", "c", "y"),
    ]
    model = make_model(nodes, IMAGE, "y", {"axes": np.int64([1]), "w": floats(4, 1, 3, 3)})
    session = open_session(model)
    assert on_openvino(session) == ["MaxPool", "Conv", "ReduceSum"]
    assert_right(session, model, {"x": floats(1, 2, 4, 6)})
    with pytest.warns(RuntimeWarning, match=f"Conv.*{DETOUR}"):
        assert_right(session, model, {"x": floats(1, 2, 4, 4)})


def test_a_decoders_empty_cache_stays_on_openvino():
    nodes = [
        node("Concat", "past key", "keys", axis=1),
        node("Transpose", "keys", "turned", perm=[0, 2, 1]),
        node("MatMul", "key turned", "y"),
    ]
    inputs = {"past": ("float32", [1, "t", 4]), "key": ("float32", [1, "s", 4])}
    model = make_model(nodes, inputs, "y keys")
    session = without_fallback(model)
    for length in (0, 3, 0):
        assert_right(session, model, {"past": floats(1, length, 4), "key": floats(1, 2, 4)})


def test_a_size_that_data_decides_is_known_before_openvino_computes_on_it():
    nodes = [node("Compress", "x keep", "kept"), node("ReduceMean", "kept", "y")]
    model = make_model(nodes, {"x": floats(3), "keep": ("bool", [3])}, "y")
    session = open_session(model)
    assert on_openvino(session) == ["ReduceMean"]
    assert_right(session, model, {"x": floats(3), "keep": np.array([True, False, True])})
    with pytest.warns(RuntimeWarning, match=f"empty tensors.*{DETOUR}"):
        (mean,) = session.run(None, {"x": floats(3), "keep": np.zeros(3, bool)})
    assert np.isnan(mean)


def test_a_compiled_model_refuses_sizes_that_onnx_forbids():
    inputs = {"x": ("float32", ["a", "b"])}
    model = make_model([node("Einsum", "x", "y", equation="ii->i")], inputs, "y")
    session = compiled(model)
    assert on_openvino(session) == ["EPContext"]
    assert_right(session, model, {"x": floats(3, 3)})
    with pytest.raises(epkit.InvalidArgument, match="Einsum"):
        session.run(None, {"x": floats(3, 2)})
