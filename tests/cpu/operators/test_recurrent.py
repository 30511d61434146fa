import numpy as np
import pytest

from tests.support.layers import assert_like_onnxruntime, assert_refused, f32, symbolic_shapes
from tests.support.models import floats
from tests.support.oracles import assert_same, run_op

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
STEPS, BATCH, FEATURES, HIDDEN = 5, 4, 2, 3


def layer(op_type, direction="forward", lengths=(5, 2, 1, 4)):
    """Every input, and the options that go with them."""
    count, rows = 1 + (direction == "bidirectional"), GATES[op_type] * HIDDEN
    inputs = [floats(STEPS, BATCH, FEATURES), floats(count, rows, FEATURES) / 2]
    inputs += [floats(count, rows, HIDDEN) / 2, floats(count, 2 * rows) / 2]
    inputs += [lengths and np.int32(lengths), floats(count, BATCH, HIDDEN)]
    if op_type == "LSTM":
        inputs += [floats(count, BATCH, HIDDEN, seed=1), floats(count, 3 * HIDDEN)]
    outputs = 3 if op_type == "LSTM" else 2
    return inputs, {"direction": direction, "hidden_size": HIDDEN, "outputs": outputs}


@pytest.mark.parametrize("lengths", [None, (5, 2, 1, 4), (3, 3, 2, 1)])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("op_type", GATES)
def test_directions_and_lengths(op_type, direction, lengths):
    inputs, options = layer(op_type, direction, lengths)
    assert_like_onnxruntime(op_type, *inputs, opset=7, **options)


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        ("GRU", {"linear_before_reset": 1}),
        ("GRU", {"clip": 0.4}),
        ("RNN", {"clip": 0.4}),
        ("LSTM", {"input_forget": 1}),
        ("GRU", {"activations": ["Sigmoid", "Softsign", "Sigmoid", "Relu"]}),
        (
            "LSTM",
            {
                "activations": "HardSigmoid Tanh LeakyRelu Sigmoid ScaledTanh Affine".split(),
                "activation_alpha": [0.3, 0.1, 0.9, 0.7],
                "activation_beta": [0.4, 1.2, 0.1],
            },
        ),
    ],
)
def test_attributes(op_type, attributes):
    inputs, options = layer(op_type, "bidirectional")
    assert_like_onnxruntime(op_type, *inputs, **options, **attributes)


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("LeakyRelu", [-0.01, 0.5, 2]),
        ("ThresholdedRelu", [0, 0, 2]),
        ("HardSigmoid", [0.3, 0.6, 0.9]),
        ("Elu", [np.expm1(-1), 0.5, 2]),
        ("Softplus", np.log1p(np.exp([-1, 0.5, 2]))),
    ],
)
def test_activations_default_as_their_operators_do(name, wanted):
    (y,) = run_op("RNN", f32([[-1], [0.5], [2]]), f32([[1]]), f32([[0]]), activations=[name])
    assert_same(y.ravel(), f32(*wanted))


def test_clip_bounds_the_gates_but_not_the_cell():
    weights = np.ones((1, 4, 1), np.float32)
    inputs = f32([[9]]), weights, weights, None, None, None, f32([[5]])
    got = run_op("LSTM", *inputs, activations=["Relu"] * 3, clip=2.0, outputs=3)
    assert_same(got, [f32([[[28]]]), f32([[28]]), f32([[14]])])
    assert_like_onnxruntime("LSTM", *inputs, hidden_size=1, clip=2.0, outputs=3)


@pytest.mark.parametrize("op_type", GATES)
def test_batch_first_layout(op_type):
    inputs, options = layer(op_type, "bidirectional")
    y, *states = run_op(op_type, *inputs, **options)
    inputs = [a.swapaxes(0, 1) if i in (0, 5, 6) else a for i, a in enumerate(inputs)]
    wanted = [y.transpose(2, 0, 1, 3), *[state.swapaxes(0, 1) for state in states]]
    assert_same(run_op(op_type, *inputs, layout=1, **options), wanted)


@pytest.mark.parametrize("op_type", GATES)
def test_a_row_of_length_zero_gives_zeros(op_type):
    inputs, options = layer(op_type, "bidirectional", (5, 0, 1, 4))
    for output in run_op(op_type, *inputs, **options):
        assert not output[..., 1, :].any()
        assert output[..., 0, :].all()


@pytest.mark.parametrize("op_type", GATES)
@pytest.mark.parametrize("dtype", [np.float16, np.float64])
@pytest.mark.parametrize(("steps", "batch"), [(0, 2), (2, 0), (2, 2)])
def test_other_types_and_empty_inputs(op_type, dtype, steps, batch):
    (_, w, r, *_), _ = layer(op_type)
    x = np.zeros((steps, batch, FEATURES), dtype)
    wanted = [np.zeros((steps, 1, batch, HIDDEN), dtype), np.zeros((1, batch, HIDDEN), dtype)]
    assert_same(run_op(op_type, x, w.astype(dtype), r.astype(dtype), outputs=2), wanted)


def test_sizes_follow_the_input():
    inputs, options = layer("GRU", "bidirectional")
    (steps, batch, _), shape = symbolic_shapes("GRU", *inputs[:3], **options)
    assert shape == (steps, 2, batch, HIDDEN)


def test_refusals():
    (x, w, r, *_), _ = layer("LSTM")
    assert_refused("between 0 and 5, but has 6", "LSTM", x, w, r, None, np.int32([1, 6, 1, 1]))
    assert_refused("length for each row", "LSTM", x, w, r, None, np.int32([1]))
    assert_refused("input size", "LSTM", x[..., :1], w, r)
    assert_refused("directions", "LSTM", x, w, r, direction="bidirectional")
    assert_refused("direction must be", "LSTM", x, w, r, direction="backward")
    assert_refused("hidden", "LSTM", x, w, r, hidden_size=2)
    assert_refused("3 activations", "LSTM", x, w, r, activations=["Tanh"])
    assert_refused("'Gelu'", "LSTM", x, w, r, activations=["Gelu"] * 3)
