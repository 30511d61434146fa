"""Rare forms of the shared lowerings, on the example provider and on the CPU."""

import numpy as np
import pytest

import epkit
from epkit.loading import load_model
from epkit.loading.schema_bodies import function_body
from tests.support.agreement import assert_agrees
from tests.support.emitting import on_toy, steps_of
from tests.support.models import floats, make_model, node, single_op
from tests.support.native import assert_native
from toy_provider import kernels
from toy_provider.plugin import ToyFactory


@pytest.mark.parametrize("groups", [1, 2])
def test_a_transposed_convolution_takes_a_bias_that_is_no_constant(groups):
    feeds = {"x": floats(2, 4, 3, 3), "b": floats(3 * groups)}
    nodes = [node("ConvTranspose", "x w b", "y", strides=[2, 2], group=groups)]
    model = make_model(nodes, feeds, "y", {"w": floats(4, 3, 2, 2)})
    assert_native(model, feeds)
    assert assert_agrees(on_toy(model), model, feeds)


@pytest.mark.parametrize("outputs", [1, 2, 3])
@pytest.mark.parametrize("scale", [(4,), (4, 1), (4, 4)], ids=str)
def test_a_layer_norm_gives_statistics_and_scales_each_row_by_itself(scale, outputs):
    model, feeds = single_op(
        "LayerNormalization", floats(4, 4), floats(*scale, seed=1), floats(4), outputs=outputs
    )
    assert_native(model, feeds)
    assert assert_agrees(on_toy(model), model, feeds)


def test_a_layer_norm_gives_the_statistics_of_an_empty_batch():
    nodes = [node("LayerNormalization", "x scale", "y - spread")]
    model = make_model(nodes, {"x": (np.float32, ["n", "m", 4])}, "y spread", {"scale": floats(4)})
    assert assert_agrees(on_toy(model), model, {"x": floats(2, 0, 4)})


@pytest.mark.parametrize(
    ("axis", "scale", "is_right"),
    [(-1, (4,), True), (1, (4, 4), True), (1, (1,), True), (-1, (4, 1), False), (1, (4,), False)],
)
def test_onnx_s_body_for_a_layer_norm_is_offered_only_where_it_is_right(axis, scale, is_right):
    model, _ = single_op("LayerNormalization", floats(1, 4, 4), floats(*scale), axis=axis)
    (norm,) = load_model(model.SerializeToString()).graph.nodes
    assert (function_body(norm) is not None) == is_right


def test_a_search_of_an_empty_axis_may_have_an_empty_result(monkeypatch):
    def first_max(x):
        return x.argmax(1) if x.size else x.sum(1)

    monkeypatch.setitem(kernels.REDUCTIONS, "first_max", first_max)
    model = make_model([node("ArgMax", "x", "y", axis=1)], {"x": (np.float32, ["n", "m"])}, "y")
    assert_native(model, {"x": floats(0, 0)}, {"x": floats(2, 3)})
    for compiled in (False, True):
        session = on_toy(model, compiled=compiled)
        assert assert_agrees(session, model, {"x": floats(0, 0)})
        assert not assert_agrees(session, model, {"x": floats(2, 0)})


def test_a_pad_that_cuts_fills_only_what_it_adds():
    constants = {"pads": np.array([2, -1, 0, 0]), "filler": np.float32(7)}
    nodes = [node("Pad", "x pads filler", "y")]
    model = make_model(nodes, {"x": (np.float32, ["n", "m"])}, "y", constants)
    session = on_toy(model)
    assert steps_of(session) == "2 compute"
    assert assert_agrees(session, model, {"x": floats(3, 4)})


def test_a_function_body_that_would_change_the_rank_is_not_offered(monkeypatch):
    """The body is claimed for a vector. Its alpha would make one of a scalar too."""
    monkeypatch.setitem(kernels.FUNCTIONS, "Expm1", np.expm1)
    for shape, owner in (((2,), ToyFactory.name), ((), "CPUExecutionProvider")):
        model, feeds = single_op("Celu", np.full(shape, -1, np.float32), alpha=-2.0)
        session = epkit.InferenceSession(model.SerializeToString(), None, [ToyFactory(), "cpu"])
        assert list(session.placement().counts()) == [owner]
        assert session.run(None, feeds)[0].shape == shape
