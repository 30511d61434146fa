"""What a tensor of strings may be fed."""

import pathlib

import numpy as np
import onnx
import pytest

import epkit
from tests.support.models import make_model, node
from tests.support.oracles import run_onnxruntime

MODEL = make_model([node("Identity", "x", "y")], {"x": (object, None)}, "y").SerializeToString()
MIXED = ["a", np.nan, None, 1, 2.5, True, np.float32(0.1), pathlib.PurePosixPath("b/c")]


@pytest.mark.parametrize("form", [list, lambda items: np.array(items, object).reshape(2, 4)])
def test_any_object_is_taken_as_its_text(form):
    feed = form(MIXED)
    (got,) = epkit.InferenceSession(MODEL).run(None, {"x": feed})
    (wanted,) = run_onnxruntime(onnx.load_from_string(MODEL), {"x": feed})
    assert got.tolist() == wanted.tolist()
    assert got.ravel().tolist() == ["a", "nan", "None", "1", "2.5", "True", "0.1", "b/c"]
    assert np.ravel(feed)[2] is None


def test_bytes_are_decoded():
    feed = np.array(["é".encode(), None], object)
    assert epkit.InferenceSession(MODEL).run(None, {"x": feed})[0].tolist() == ["é", "None"]


@pytest.mark.parametrize(
    ("feed", "words"),
    [
        (np.array([1, 2]), "got int64"),
        (np.array([np.nan]), "got float64"),
        ({"a", "b"}, "got set"),
        (5, "got int"),
        ([["a"], ["b", "c"]], "rows differ"),
        ([b"\xff"], "not UTF-8"),
    ],
)
def test_what_is_no_tensor_of_strings(feed, words):
    with pytest.raises(epkit.InvalidArgument, match=words):
        epkit.InferenceSession(MODEL).run(None, {"x": feed})


@pytest.mark.parametrize("shape", [(1, 1), (2, 3)])
def test_an_array_of_strings_in_any_layout_is_left_as_it_is(shape):
    feed = np.array([*"abcdef"], object)[: shape[0] * shape[1]].reshape(shape)
    session = epkit.InferenceSession(MODEL)
    for form in (feed, feed.T):
        (got,) = session.run(None, {"x": form})
        assert got.tolist() == form.tolist() and not np.shares_memory(got, feed)


@pytest.mark.parametrize("feed", [{"a": 0.1, "1": 2}, {b"a": np.float64(0.1), "1": np.int8(2)}])
def test_a_map_from_strings(feed):
    helper, proto = onnx.helper, onnx.TensorProto
    entries = helper.make_map_type_proto(proto.STRING, helper.make_tensor_type_proto(1, []))
    only = node("DictVectorizer", "x", "y", domain="ai.onnx.ml", string_vocabulary=["1", "b", "a"])
    model = make_model([only], {"x": (object, None)}, "y")
    model.graph.input[0].type.CopyFrom(entries)
    session = epkit.InferenceSession(model.SerializeToString())
    for _ in range(2):
        assert session.run(None, {"x": feed})[0].tolist() == np.float32([[2, 0, 0.1]]).tolist()
    with pytest.raises(epkit.EpkitError, match="the values of the input 'x'"):
        session.run(None, {"x": {"a": "high"}})
