"""What a tensor of strings may be fed."""

import pathlib

import numpy as np
import onnxruntime
import pytest

import epkit
from tests.support.models import make_model, node

MODEL = make_model([node("Identity", "x", "y")], {"x": (object, None)}, "y").SerializeToString()
MIXED = ["a", np.nan, None, 1, 2.5, True, np.float32(0.1), pathlib.PurePosixPath("b/c")]


@pytest.mark.parametrize("form", [list, lambda items: np.array(items, object).reshape(2, 4)])
def test_any_object_is_taken_as_its_text(form):
    feed = form(MIXED)
    (got,) = epkit.InferenceSession(MODEL).run(None, {"x": feed})
    (wanted,) = onnxruntime.InferenceSession(MODEL).run(None, {"x": feed})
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
