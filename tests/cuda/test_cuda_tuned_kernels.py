"""Norms, maps, pools and convolutions. No node here runs on the CPU."""

import math
import os

import numpy as np
import pytest

from benchmarks.cuda_first_contact.checks import BFLOAT, FLOAT, HALF
from benchmarks.cuda_first_contact.sessions import on_card
from epkit_cuda.lowering.primitives import rows
from tests.cuda.comparing import expect_same, launches
from tests.cuda.exported import Export
from tests.cuda.fused_forms import FUSED_FORMS
from tests.support.models import floats, make_model, node

LAUNCHES = {
    "norms": {"normalize": 10, "softmax": 6},
    "norms_of_terms": {"normalize": 4, "map": 2, "map_in_squares": 1},
    "maps": {"map": 9, "map_in_squares": 2, "gather": 1},
    "columns": {"reduce_columns": 3},
    "depthwise": {"convolve_depthwise": 4},
    "stems": {"interleave": 2, "convolution": 2, "linear": 2, "pool": 3},
}


@pytest.mark.parametrize("dtype", [FLOAT, HALF], ids=str)
@pytest.mark.parametrize("name", LAUNCHES)
def test_forms(factory, name, dtype):
    model, samples = FUSED_FORMS[name](dtype)
    expect_same(factory, model, samples, dtype)
    if dtype == HALF:
        counts = launches(factory, on_card(factory, model), samples[0])
        assert {kind: counts[kind] for kind in LAUNCHES[name]} == LAUNCHES[name]


@pytest.mark.parametrize("name", ["norms_of_terms", "depthwise"])
def test_bfloat16(factory, name):
    expect_same(factory, *FUSED_FORMS[name](BFLOAT), BFLOAT)


def test_many_rows_take_fewer_threads_each(factory, monkeypatch):
    monkeypatch.setattr(rows, "_FEW_PACKS", 300)
    model, samples = FUSED_FORMS["norms"](HALF)
    expect_same(factory, model, samples, HALF)
    assert ".threads = 4, .packs = 3" in factory.stack.nvrtc.texts[0]


def one_node(factory, operator, x, **attributes):
    model = make_model([node(operator, "x", "y", **attributes)], {"x": x}, "y")
    return on_card(factory, model.SerializeToString()).run(None, {"x": x})[0]


@pytest.mark.parametrize(
    ("operator", "exact"),
    [
        ("Gelu", lambda x: x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2),
        ("Sigmoid", lambda x: 1 / (1 + np.exp(-x))),
    ],
)
def test_the_rough_functions_are_within_a_step_for_every_float16(factory, operator, exact):
    x = np.arange(2**16, dtype=np.uint16).view(HALF)
    with np.errstate(all="ignore"):
        got, wanted = one_node(factory, operator, x), exact(x.astype(float)).astype(HALF)
    is_number = ~np.isnan(wanted)
    np.testing.assert_array_equal(np.isnan(got), ~is_number)
    np.testing.assert_array_max_ulp(got[is_number], wanted[is_number], 1)


def test_float32_keeps_the_exact_gelu(factory):
    x = np.float32([-9, -5, -1])
    wanted = [v * math.erfc(-v / math.sqrt(2)) / 2 for v in x.tolist()]
    np.testing.assert_allclose(one_node(factory, "Gelu", x), wanted, 1e-5)


@pytest.mark.parametrize("width", [8, 2048])
def test_a_nan_or_an_infinity_spoils_only_its_own_row_of_a_softmax(factory, width):
    x = floats(5, width)
    x[0, -1], x[1, 0], x[2], x[3, 1:] = np.nan, np.inf, -np.inf, -np.inf
    y = one_node(factory, "Softmax", x)
    assert np.isnan(y[:3]).all() and y[3, 0] == 1 and y[3:].sum() == pytest.approx(2)


def test_a_pixel_reaches_only_the_depthwise_windows_that_hold_it(factory):
    x, w = np.zeros((1, 2, 9, 16), HALF), np.ones((2, 1, 3, 3), HALF)
    x[0, 1, 4, 7] = np.nan
    model = make_model([node("Conv", "x w", "y", group=2, pads=[1] * 4)], {"x": x}, "y", {"w": w})
    (y,) = on_card(factory, model.SerializeToString()).run(None, {"x": x})
    assert np.isnan(y[0, 1, 3:6, 6:9]).all() and np.count_nonzero(y) == 9


def random_windows(rng, dtype):
    """Depthwise convolutions and pools, of images in both layouts."""
    g, outputs, rank = Export(), [], int(rng.integers(1, 3))
    first = g.Transpose("x", perm=[0, rank + 1, *range(1, rank + 1)])
    for _ in range(4):
        kernel, strides = (rng.integers(1, most, rank).tolist() for most in (6, 3))
        pads = [int(rng.integers(side)) for side in kernel * 2]
        window = {"kernel_shape": kernel, "strides": strides, "pads": pads}
        filters = floats(8, 1, *kernel).astype(dtype)
        x = g.Conv(first, filters, group=8, **window) if rng.integers(2) else g.Neg("y")
        window.update(ceil_mode=int(rng.integers(2)))
        if rng.integers(2):
            outputs.append(g.MaxPool(x, **window))
        else:
            outputs.append(g.AveragePool(x, count_include_pad=int(rng.integers(2)), **window))
    sides = [f"side{axis}" for axis in range(rank)]
    inputs = {"x": (dtype, ["n", *sides, 8]), "y": (dtype, ["n", 8, *sides])}
    images = [floats(2, *rng.integers(13, 24, rank), 8).astype(dtype) for _ in range(3)]
    samples = [{"x": x, "y": np.ascontiguousarray(np.moveaxis(x, -1, 1))} for x in images]
    return g.model(inputs, " ".join(outputs)), samples


@pytest.mark.parametrize("seed", range(int(os.environ.get("EPKIT_TEST_SEEDS", "2"))))
def test_random_windows(factory, seed):
    dtype = (HALF, FLOAT)[seed % 2]
    expect_same(factory, *random_windows(np.random.default_rng(seed), dtype), dtype)
