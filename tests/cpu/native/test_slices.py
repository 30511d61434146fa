"""A large batch runs a few items at a time, but only where that cannot change the answer."""

from dataclasses import replace

import numpy as np
import pytest

import epkit
from epkit_api.contract.profiling import Profiler
from epkit_cpu.plan.slices import SlicedPlan
from tests.support.models import floats, make_model, node
from tests.support.native import cpu_session, run_with_steps
from tests.support.oracles import assert_same, run_plain

ITEMS = 5
INPUTS = {"x": (np.float32, ["n", 4, 6, 6])}
CONSTANTS = {
    "w": floats(4, 4, 3, 3),
    "matrix": floats(6, 6),
    "channels": floats(4) ** 2,
    "per_item": floats(ITEMS, 1, 1, 1),
    "item_scales": floats(ITEMS) ** 2,
    "token": floats(1, 1, 6, 6),
    "zero": np.int64([0]),
    "one": np.int64([1]),
    "last": np.int64([-1]),
    "lowest": np.int64([-(2**62)]),
    "tail": np.int64([1, 6, 6]),
    "rows": np.int64([-1, 6]),
    "halves": np.int64([2, -1, 6]),
    "by_item": np.int64([2, -1, 36]),
    "columns": np.int64([4, -1]),
    "shuffle": np.int64([4, 0, 3, 1, 2]),
    "border": np.int64([0, 0, 1, 1, 0, 0, 1, 1]),
    "shift": np.int64([1, 0, 0, 0, -1, 0, 0, 0]),
    "twice": np.float32([1, 1, 2, 2]),
}
COUNT = node("Shape", "t", "count", end=1)
STATISTICS = "t channels channels channels channels"

APART = {
    "conv": [node("Conv", "t w", "y")],
    "norm": [node("BatchNormalization", STATISTICS, "y")],
    "rarer operators": [node("Atan", "t", "a"), node("ReduceL1", "a one", "y")],
    "gate": [node("GlobalAveragePool", "t", "g"), node("Mul", "t g", "y")],
    "rows": [node("Reshape", "t rows", "r"), node("MatMul", "r matrix", "y")],
    "self product": [node("MatMul", "t t", "y")],
    "class token": [
        COUNT,
        node("Concat", "count tail", "shape", axis=0),
        node("Expand", "token shape", "tokens"),
        node("Concat", "tokens t", "y", axis=1),
    ],
    "batch inside": [
        node("Transpose", "t", "heads", perm=[1, 0, 2, 3]),
        node("Split", "heads", "q k", axis=0, num_outputs=2),
        node("MatMul", "q k", "scores"),
        node("Softmax", "scores", "weights"),
        node("Reshape", "weights halves", "joined"),
        node("Reshape", "joined by_item", "parted"),
        node("Transpose", "parted", "y", perm=[1, 0, 2]),
    ],
    "border": [node("Pad", "t border", "y", mode="edge")],
    "flip": [node("Slice", "t last lowest one last", "y")],
    "cubic": [node("Resize", "t - twice", "y", mode="cubic")],
    "lookup": [node("ArgMax", "t", "i", axis=3), node("Gather", "matrix i", "y")],
}
MIXED = {
    "softmax": [node("Softmax", "t", "y", axis=0)],
    "layer norm": [node("LayerNormalization", "t token", "y", axis=-4)],
    "centred": [node("ReduceMean", "t zero", "m"), node("Sub", "t m", "y")],
    "scaled": [node("ReduceL1", "t zero", "m"), node("Mean", "t m", "y")],
    "running sum": [node("CumSum", "t zero", "y")],
    "flip": [node("Slice", "t last lowest zero last", "y")],
    "shift": [node("Pad", "t shift", "y")],
    "shuffle": [node("Gather", "t shuffle", "y")],
    "stacked": [node("Concat", "t t", "y", axis=0)],
    "counted": [COUNT, node("Cast", "count", "c", to=1), node("Div", "t c", "y")],
    "constant for each": [node("Add", "t per_item", "y")],
    "scale for each": [node("QuantizeLinear", "t item_scales", "y", axis=0)],
    "pairs": [
        node("Flatten", "t", "f"),
        node("Transpose", "f", "g"),
        node("MatMul", "f g", "pairs"),
        node("MatMul", "pairs f", "y"),
    ],
    "regrouped": [
        node("Reshape", "t columns", "r"),
        node("Softmax", "r", "s", axis=0),
        node("Reshape", "s rows", "y"),
    ],
    "interleaved": [
        node("Transpose", "t", "heads", perm=[1, 0, 2, 3]),
        node("Reshape", "heads rows", "y"),
    ],
    "pooled across": [
        node("Transpose", "t", "inside", perm=[1, 2, 0, 3]),
        node("MaxPool", "inside", "p", kernel_shape=[3, 1], pads=[1, 0, 1, 0]),
        node("Transpose", "p", "y", perm=[2, 0, 1, 3]),
    ],
    "softmax inside": [
        node("Transpose", "t", "inside", perm=[1, 0, 2, 3]),
        node("Softmax", "inside", "s", axis=1),
        node("Transpose", "s", "y", perm=[1, 0, 2, 3]),
    ],
    "pool indices": [node("MaxPool", "t", "p y", kernel_shape=[2, 2])],
    "training": [node("BatchNormalization", STATISTICS, "y mean var", training_mode=1)],
    "one range": [node("DynamicQuantizeLinear", "t", "y scale point")],
}


@pytest.fixture
def by_twos(monkeypatch):
    monkeypatch.setattr(SlicedPlan, "_slice_length", lambda *_: 2)


def passes_over(nodes, items=ITEMS):
    """How often the first node runs, once the answer is known to be right."""
    model = make_model([node("LogSoftmax", "x", "t"), *nodes], INPUTS, "y", CONSTANTS)
    feeds = {"x": floats(items, 4, 6, 6)}
    options = epkit.RunOptions()
    options.context = replace(options.context, profiler=Profiler())
    assert_same(cpu_session(model).run(None, feeds, options), run_plain(model, feeds))
    events = [event for event in options.context.profiler.events if event.category == "step"]
    return sum(event.details["nodes"] == events[0].details["nodes"] for event in events)


@pytest.mark.parametrize("name", APART)
@pytest.mark.parametrize(("items", "passes"), [(1, 1), (2, 1), (4, 2), (5, 3)])
def test_items_that_stay_apart_run_in_slices(by_twos, name, items, passes):
    assert passes_over(APART[name], items) == passes


@pytest.mark.parametrize("name", MIXED)
def test_items_that_mix_run_together(by_twos, name):
    assert passes_over(MIXED[name]) == 1


def test_slices_fill_bound_outputs_but_no_input(by_twos):
    nodes = [node("Relu", "x", "y"), node("Softmax", "y", "s"), node("Sub", "s x", "z")]
    model, x = make_model(nodes, INPUTS, "y z"), floats(ITEMS, 4, 6, 6)
    wanted, z, session = run_plain(model, {"x": x}), np.zeros_like(x), cpu_session(model)
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_ortvalue_output("y", epkit.OrtValue(x))
    binding.bind_ortvalue_output("z", epkit.OrtValue(z))
    session.run_with_iobinding(binding)
    assert_same([x, z], wanted)


def test_outputs_that_are_inputs_repeats_or_pythons(by_twos):
    nodes = [
        node("Identity", "x", "same"),
        node("Relu", "x", "y"),
        node("Identity", "y", "again"),
        node("Shrink", "y", "large"),
    ]
    model, feeds = (
        make_model(nodes, INPUTS, "large same y again", CONSTANTS),
        {"x": floats(5, 4, 6, 6)},
    )
    outputs, steps = run_with_steps(cpu_session(model), feeds)
    assert_same(outputs, run_plain(model, feeds))
    assert steps.count("numpy Shrink") == 3


def test_an_output_sized_by_data_is_made_whole(by_twos):
    nodes = [node("Softmax", "x", "t"), node("Slice", "t zero end one", "y")]
    model = make_model(nodes, {**INPUTS, "end": (np.int64, [1])}, "y", CONSTANTS)
    feeds = {"x": floats(5, 4, 6, 6), "end": np.int64([3])}
    assert_same(cpu_session(model).run(None, feeds), run_plain(model, feeds))


def test_an_input_without_the_batch_goes_whole_to_each_slice(by_twos):
    inputs = {**INPUTS, "shared": (np.float32, [6, "m"])}
    model = make_model([node("MatMul", "x shared", "y")], inputs, "y")
    feeds = {"x": floats(5, 4, 6, 6), "shared": floats(6, 3)}
    outputs, steps = run_with_steps(cpu_session(model), feeds)
    assert_same(outputs, run_plain(model, feeds))
    assert steps.count("unpacked_matmul") == 3
