import tracemalloc

import numpy as np

from tests.support.models import floats, make_model, node
from tests.support.native import cpu_session
from tests.support.oracles import assert_same, run_plain


def test_the_arena_stops_growing_with_the_batch():
    nodes = [node("Conv", "x wide", "t"), node("GlobalMaxPool", "t", "y")]
    weights = {"wide": floats(512, 1, 1, 1)}
    model = make_model(nodes, {"x": (np.float32, ["n", 1, 64, 64])}, "y", weights)
    session, x = cpu_session(model), floats(40, 1, 64, 64)
    tracemalloc.start()
    (y,) = session.run(None, {"x": x})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_same([y[-1:]], run_plain(model, {"x": x[-1:]}))
    assert peak < 40 << 20  # each item needs 8 MiB
