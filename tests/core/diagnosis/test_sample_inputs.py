import numpy as np

from epkit import SessionOptions
from epkit.diagnosis.sample_inputs import sample_inputs
from epkit.loading import load_model
from tests.support.models import floats, make_model, node


def sampled(nodes, inputs, constants=None, shapes=None):
    model = make_model(nodes, inputs, "y", constants).SerializeToString()
    return sample_inputs(load_model(model), SessionOptions(), shapes)


def decoder(shapes=None):
    inputs = {
        "attention_mask": (np.int64, ["batch", "total"]),
        "input_ids": (np.int64, ["batch", "sequence"]),
        "position_ids": (np.int64, ["batch", "sequence"]),
        "past.key": (np.float32, ["batch", 1, "past_sequence", "head"]),
    }
    nodes = [
        node("Gather", "table input_ids", "words"),
        node("Unsqueeze", "words one", "key"),
        node("Concat", "past.key key", "y", axis=2),
    ]
    return sampled(nodes, inputs, {"table": floats(7, 32), "one": [1]}, shapes)


def test_a_decoder_gets_tokens_in_range_and_an_empty_past_that_fits():
    feeds = decoder()
    assert feeds["input_ids"].min() >= 0
    assert 1 < feeds["input_ids"].max() < 7
    assert feeds["attention_mask"].tolist() == [[1] * 16]
    assert feeds["position_ids"].tolist() == [list(range(16))]
    assert feeds["past.key"].shape == (1, 1, 0, 32)


def test_the_mask_and_positions_follow_a_given_past():
    feeds = decoder({"input_ids": (2, 1), "past.key": (2, 1, 9, 32)})
    assert feeds["attention_mask"].shape == (2, 10)
    assert feeds["position_ids"].tolist() == [[9], [9]]


def test_an_image_has_sides_that_strides_divide():
    feeds = sampled([node("Relu", "x", "y")], {"x": (np.float32, [None] * 4)})
    assert feeds["x"].shape == (1, 3, 224, 224)


def test_a_length_is_that_of_the_sequence():
    inputs = {"ids": (np.int64, ["b", "n"]), "ids_lengths": (np.int64, ["b"])}
    feeds = sampled([node("Neg", "ids", "y")], inputs, shapes={"ids": (2, 5)})
    assert feeds["ids_lengths"].tolist() == [5, 5]
