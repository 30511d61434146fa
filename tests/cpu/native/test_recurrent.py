import numpy as np
import pytest
from onnx import numpy_helper

import epkit
from tests.support.models import floats, make_model, node
from tests.support.native import assert_native, cpu_session, run_with_steps
from tests.support.oracles import assert_same, run_plain

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
CELLS = [("RNN", {}), ("GRU", {}), ("GRU", {"linear_before_reset": 1}), ("LSTM", {})]


def layer(op_type, units, direction="forward", layout=0, extras=True, **attributes):
    """A model with dynamic steps and rows, and a function that makes its feeds."""
    count, width = 1 + (direction == "bidirectional"), GATES[op_type] * units
    weights = {
        "w": floats(count, width, 7) / 3,
        "r": floats(count, width, units) / units**0.5,
        "b": floats(count, 2 * width),
    }
    states = ["h", "c"] if op_type == "LSTM" else ["h"]
    flip = (lambda a, b, c: (b, a, c)) if layout else (lambda *shape: shape)

    def shapes(steps, rows):
        more = dict.fromkeys(states, flip(count, rows, units))
        return {"x": flip(steps, rows, 7), **(more if extras else {})}

    def feeds(steps, rows):
        arrays = {
            name: floats(*shape, seed=ord(name)) for name, shape in shapes(steps, rows).items()
        }
        lengths = (steps - np.arange(rows, dtype=np.int32) * 2) % (steps + 1)
        return {**arrays, "lengths": lengths} if extras else arrays

    inputs = {name: (np.float32, shape) for name, shape in shapes("steps", "rows").items()}
    inputs |= {"lengths": (np.int32, ["rows"])} if extras else {}
    reads = f"x w r b lengths {' '.join(states)}" if extras else "x w r"
    outputs = " ".join(["y", *(f"y_{name}" for name in states)])
    only = node(
        op_type, reads, outputs, hidden_size=units, direction=direction, layout=layout, **attributes
    )
    return make_model([only], inputs, outputs, weights), feeds


@pytest.mark.parametrize(("op_type", "attributes"), CELLS)
@pytest.mark.parametrize(
    ("units", "direction", "layout", "extras"),
    [
        (1, "forward", 0, False),
        (19, "reverse", 1, True),
        (32, "bidirectional", 0, True),
        (130, "bidirectional", 1, False),
    ],
)
def test_matches_the_plain_path(op_type, attributes, units, direction, layout, extras):
    model, feeds = layer(op_type, units, direction, layout, extras, **attributes)
    assert_native(model, feeds(4, 1), feeds(5, 8), feeds(0, 2), feeds(3, 0))


def test_both_directions_of_weights_that_fit_16_bits():
    model, feeds = layer("GRU", 19, "bidirectional")
    for tensor in model.graph.initializer:
        rounded = numpy_helper.to_array(tensor).astype(np.float16).astype(np.float32)
        tensor.CopyFrom(numpy_helper.from_array(rounded, tensor.name))
    assert_native(model, feeds(4, 3))


def test_a_length_past_the_sequence_is_an_error():
    model, feeds = layer("LSTM", 4)
    with pytest.raises(epkit.RunError, match=r"LSTM.*9"):
        cpu_session(model).run(None, {**feeds(3, 1), "lengths": np.array([9], np.int32)})


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        *((op_type, {**attributes, "clip": 0.5}) for op_type, attributes in CELLS),
        ("RNN", {"activations": ["Relu"] * 2}),
        ("GRU", {"activations": ["HardSigmoid", "Elu"] * 2, "activation_alpha": [0.3, 0.7] * 2}),
        ("LSTM", {"activations": ["HardSigmoid", "LeakyRelu", "Softplus"] * 2}),
        ("LSTM", {"input_forget": 1}),
    ],
)
def test_other_cells(op_type, attributes):
    model, feeds = layer(op_type, 19, "bidirectional", **attributes)
    assert_native(model, feeds(4, 1), feeds(5, 8))


def test_peepholes():
    model, feeds = layer("LSTM", 19, "bidirectional")
    model.graph.node[0].input.append("p")
    model.graph.initializer.append(numpy_helper.from_array(floats(2, 3 * 19), "p"))
    assert_native(model, feeds(4, 1), feeds(5, 8))


@pytest.mark.parametrize("activations", [["Softsign"] * 2, ["Relu", "Tanh"]])
def test_rare_activations_take_the_plain_path(activations):
    model, feeds = layer("RNN", 4, "bidirectional", activations=activations)
    outputs, steps = run_with_steps(cpu_session(model), feeds(3, 2))
    assert steps == ["numpy RNN"]
    assert_same(outputs, run_plain(model, feeds(3, 2)))
