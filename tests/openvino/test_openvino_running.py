import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import epkit
from tests.support import caches
from tests.support.models import floats, make_model, node, single_op
from tests.support.openvino import assert_all_on_openvino, assert_right, on_openvino, open_session
from tests.support.platforms import IS_WINE

WEIGHTS = floats(64, 64)


def dense():
    nodes = [node("MatMul", "x w", "p"), node("Abs", "p", "y")]
    return make_model(nodes, {"x": ("float32", ["n", 64])}, "y", {"w": WEIGHTS})


def assert_dense(x, y):
    """Far tighter than bfloat16, which OpenVINO would choose on a CPU that has it."""
    np.testing.assert_allclose(y, np.abs(x.astype(float) @ WEIGHTS), atol=5e-5)


def test_results_belong_to_the_caller_and_inputs_are_untouched():
    session = open_session(dense())
    assert on_openvino(session) == ["MatMul", "Abs"]
    inputs = [floats(n, 64, seed=seed) for seed, n in enumerate([3, 3, 3, 0, 9, 3, 9, 1])]
    copies = [x.copy() for x in inputs]
    for x in inputs[::2]:
        x.flags.writeable = False
    results = [session.run(None, {"x": x})[0] for x in inputs]
    del session
    for x, copy, y in zip(inputs, copies, results, strict=True):
        np.testing.assert_array_equal(x, copy)
        assert_dense(x, y)
        assert y.flags.owndata


def test_threads_share_a_session():
    session = open_session(dense())
    assert on_openvino(session) == ["MatMul", "Abs"]
    inputs = [floats(1 + seed % 5, 64, seed=seed) for seed in range(200)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: session.run(None, {"x": x})[0], inputs))
    for x, y in zip(inputs, results, strict=True):
        assert_dense(x, y)


def test_sizes_that_depend_on_data_are_not_remembered():
    model, _ = single_op("NonZero", floats(4))
    session = open_session(model)
    assert on_openvino(session) == ["NonZero"]
    for x in ([1, 0, 0, 0], [1, 1, 1, 0], [0, 0, 0, 0], [0, 1, 0, 0]):
        assert_right(session, model, {"x0": np.float32(x)})


def test_shape_arithmetic_follows_the_inputs():
    nodes = [
        node("Shape", "x", "n", end=1),
        node("Mul", "n two", "twice"),
        node("Concat", "twice two", "shape", axis=0),
        node("Reshape", "x shape", "r"),
        node("Softmax", "r", "y"),
    ]
    model = make_model(nodes, {"x": ("float32", ["n", 4])}, "y", {"two": np.int64([2])})
    session = open_session(model)
    assert on_openvino(session) == ["Reshape", "Softmax"]
    for n in (3, 1, 3):
        assert_right(session, model, {"x": floats(n, 4)})


@pytest.mark.parametrize(
    "options", [{}, {"num_of_threads": 1}, {"num_of_threads": 1, "num_streams": 1}]
)
def test_a_failed_run_is_an_error_and_leaves_the_session_usable(options):
    model, feeds = single_op("Expand", floats(3), np.int64([2, 3]))
    session = open_session(model, **options)
    assert on_openvino(session) == ["Expand"]
    with pytest.raises(epkit.RunError, match="OpenVINO failed"):
        session.run(None, {**feeds, "x1": np.int64([2, 4])})
    assert_right(session, model, feeds)


def test_the_profile_shows_openvinos_operations_within_the_partition(tmp_path):
    open_session(dense())  # fills the cache with a blob that has no counters
    options = epkit.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    session = open_session(dense(), options)
    session.run(None, {"x": floats(512, 64)})
    trace = json.loads(Path(session.end_profiling()).read_text())
    events = trace["traceEvents"] if isinstance(trace, dict) else trace
    own = {event["name"]: event for event in events if event.get("cat") == "openvino"}
    (partition,) = [event for event in events if event.get("cat") == "partition"]
    assert own["FullyConnected"]["args"]["kernel"]
    assert own["infer"]["dur"] <= partition["dur"]


def test_attention_with_a_shared_buffer_is_left_to_the_cpu():
    decoder = caches.projecting()
    session = epkit.InferenceSession(decoder.model.SerializeToString(), None, ["openvino", "cpu"])
    caches.assert_decodes_in_place(session, decoder)
    assert session.placement().share("cpu") == 1


def test_attention_is_right_after_a_run_with_one_key():
    nodes = [
        node("Transpose", "k", "turned", perm=[0, 1, 3, 2]),
        node("MatMul", "q turned", "scores"),
        node("Mul", "scores scale", "scaled"),
        node("Softmax", "scaled", "weights"),
        node("MatMul", "weights v", "y"),
    ]
    lengths = {"q": "s", "k": "t", "v": "t"}
    inputs = {name: ("float32", ["n", 4, length, 64]) for name, length in lengths.items()}
    model = make_model(nodes, inputs, "y", {"scale": np.float32(0.125)})
    runs = [{x: floats(1, 4, n, 64, seed=ord(x)) for x in "qkv"} for n in (1, 2, 8, 31)]
    assert_all_on_openvino(model, *runs)


GROWTH = """
import psutil, sys, numpy, epkit

session = epkit.InferenceSession(sys.argv[1], providers=[("openvino", {"num_of_threads": 1})])
assert {part.provider for part in session.placement().partitions} == {"OpenVINOExecutionProvider"}
for index in range(1600):
    session.run(None, {"x": numpy.ones((1, 16, 1 + index // 40, 1 + index % 40), "f")})
    if index in (599, 1599):
        print(psutil.Process().memory_info().rss >> 20)
"""


@pytest.mark.xfail(IS_WINE, strict=True, reason="OpenVINO grows so under Wine, even without epkit")
@pytest.mark.parametrize("is_compiled", [False, True])
def test_memory_stops_growing_with_new_shapes(tmp_path, is_compiled):
    inputs, weights = {"x": ("float32", [1, 16, "h", "w"])}, {"k": floats(16, 16, 3, 3)}
    data = make_model([node("Conv", "x k", "y", pads=[1] * 4)], inputs, "y", weights)
    data = data.SerializeToString()
    if is_compiled:
        data = epkit.ModelCompiler(None, data, providers=["openvino"]).compile_to_bytes()
    (tmp_path / "model.onnx").write_bytes(data)
    output = subprocess.check_output([sys.executable, "-c", GROWTH, tmp_path / "model.onnx"])
    early, late = map(int, output.split())
    assert late - early < 20
