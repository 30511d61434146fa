"""A run's allocations and Python, apart from the kernels' tests, whose variants add to both."""

import functools
import itertools
import tracemalloc

import numpy as np
import pytest

from epkit import OrtValue
from tests.support import caches
from tests.support.caches import DECODERS, Bound, group_query, lines_run_by
from tests.support.models import floats, make_model, node
from tests.support.native import cpu_session, run_with_steps
from tests.support.oracles import assert_same, run_plain


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("make", DECODERS)
def test_a_bound_cache_is_extended_where_it_lies(make):
    decoder = make()._replace(shape=(*make().shape[:-2], 2**13, caches.SIZE))
    bound = caches.assert_decodes_in_place(cpu_session(decoder.model), decoder)
    run = functools.partial(bound.run, bound.feeds(1))
    _, steps = run_with_steps(bound.session, bound.feeds(1) | bound.contents())
    assert peak_bytes(run) < bound.buffers.popitem()[1].tensor_size_in_bytes() / 4
    assert "attention" in steps and not [name for name in steps if name.startswith("numpy")]


@pytest.mark.parametrize("layers", [1, 3])
def test_kernels_write_straight_into_a_bound_output(layers):
    names = ["x", *(f"h{at}" for at in range(layers - 1)), "y"]
    nodes = [node("MatMul", f"{a} w", b) for a, b in itertools.pairwise(names)]
    x, y = floats(2**15, 16), np.empty((2**15, 16), np.float32)
    model = make_model(nodes, {"x": (np.float32, ["n", 16])}, "y", {"w": floats(16, 16) / 4})
    session = cpu_session(model)
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_ortvalue_output("y", OrtValue.ortvalue_from_numpy(y))
    session.run_with_iobinding(binding)
    y[...] = 0
    assert peak_bytes(lambda: session.run_with_iobinding(binding)) < y.nbytes / 4
    assert_same([y], run_plain(model, {"x": x}), atol=1e-4)


def test_a_step_takes_no_python_for_each_cache():
    def lines(layers):
        decoder = group_query(layers)
        bound = Bound(cpu_session(decoder.model), decoder)
        for count in (5, 1):
            bound.step(count)
        return lines_run_by(functools.partial(bound.run, bound.feeds(1)))

    assert lines(2) == lines(9)
