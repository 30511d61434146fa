import numpy as np

import epkit
from tests.support.models import floats, make_model, node
from tests.support.oracles import assert_same, run_plain


def test_sizes_of_one_name_may_differ_beside_an_input_of_unknown_rank():
    inputs = {"a": (np.float32, ["n"]), "b": (np.float32, ["n"]), "c": (np.float32, None)}
    nodes = [node("Shape", "b", "s"), node("Expand", "a s", "y"), node("Neg", "c", "z")]
    model = make_model(nodes, inputs, "y z")
    feeds = {"a": floats(1), "b": floats(5), "c": floats(2, 2)}
    session = epkit.InferenceSession(model.SerializeToString())
    assert_same(session.run(None, feeds), run_plain(model, feeds))
