"""What follows a product is fused where that gives the same result, and only there."""

import numpy as np
import pytest

from tests.support.convolutions import filters
from tests.support.models import floats, make_model, node
from tests.support.native import assert_native

WIDTH = 40
PRODUCERS = {
    "matmul": (node("Conv", "x w", "p"), filters(WIDTH, WIDTH, 1, 1), ["matmul"]),
    "conv": (node("Conv", "x w", "p", pads=[1, 0, 1, 0]), filters(WIDTH, WIDTH, 3, 1), ["conv"]),
    "winograd": (
        node("Conv", "x w", "p", pads=[2] * 4, dilations=[2, 2]),
        filters(WIDTH, WIDTH, 3, 3),
        ["winograd"],
    ),
    "depthwise": (
        node("Conv", "x w", "p", pads=[1] * 4, group=WIDTH),
        filters(WIDTH, 1, 3, 3),
        ["depthwise"],
    ),
    "groups": (node("Conv", "x w", "p", group=2), filters(WIDTH, WIDTH // 2, 1, 1), ["conv"]),
}
CONSTANTS = {
    "k": floats(WIDTH, 1, 1, seed=3),
    "v": 1 + np.abs(floats(WIDTH)),
    "s": np.float32(0.5),
    "row": floats(15),
    "huge": np.float32(np.inf),
}


def steps_after(producer, weights, steps, tail, outputs="y", x_shape=(2, WIDTH, 14, 15)):
    """`tail` lists `Operator inputs... output`. `r` and `q` are laid out as the product is."""
    feeds = {
        "x": floats(*x_shape),
        "z": floats(2, 14, 15, WIDTH),
        "u": floats(2, 14, 15, WIDTH, seed=1),
    }
    nodes = [
        node("Transpose", "z", "r", perm=[0, 3, 1, 2]),
        node("Transpose", "u", "q", perm=[0, 3, 1, 2]),
        producer,
    ]
    for line in tail.split(", "):
        op_type, *inputs, output = line.split()
        nodes.append(node(op_type, " ".join(inputs), output))
    model = make_model(nodes, feeds, outputs, {"w": weights, **CONSTANTS})
    assert_native(model, feeds, steps=steps)


EVERYTHING = "Mul p k a, Sub a s b, Add r b c, Tanh c d, Mul d k e, Add e s f, Add f q y"


@pytest.mark.parametrize("producer", PRODUCERS)
@pytest.mark.parametrize("tail", [EVERYTHING, "Add p r a, Relu a y", "Add p r a, Add a q y"])
def test_every_kernel_takes_every_term(producer, tail):
    steps_after(*PRODUCERS[producer], tail)


def test_transposed_convolution_takes_every_term():
    producer = node("ConvTranspose", "x w", "p", strides=[2, 3])
    steps_after(producer, filters(8, WIDTH, 2, 3), ["matmul"], EVERYTHING, x_shape=(2, 8, 7, 5))


@pytest.mark.parametrize(
    "tail",
    ["Add p r a, Mul a k y", "Relu p a, Add a r b, Add b k y", "Add p k a, Mul a k b, Mul b s y"],
)
def test_terms_out_of_order(tail):
    steps_after(*PRODUCERS["matmul"], tail)


@pytest.mark.parametrize(
    "tail",
    [
        "Sub k p y",
        "Sub p r y",
        "Mul p r y",
        "Add p row y",
        "Add p x y",
        "Relu p a, Tanh a y",
        "Relu p a, Add a r b, Mul b k y",
        "Add p r a, Add a q b, Relu b y",
        "Add p r a, Mul a k b, Relu b y",
        "Add p k a, Mul a huge y",
        "Add p p y",
    ],
)
def test_near_misses(tail):
    producer, weights, steps = PRODUCERS["matmul"]
    steps_after(producer, weights, [*steps, "chain"], tail)


def test_batch_normalization_after_the_activation():
    producer, weights, steps = PRODUCERS["conv"]
    steps_after(producer, weights, steps, "Relu p a, BatchNormalization a v v v v y")


def test_a_result_that_is_needed_too_is_not_changed():
    producer, weights, steps = PRODUCERS["matmul"]
    steps_after(producer, weights, [*steps, "chain"], "Relu p y", outputs="p y")


def test_rows_regrouped_between_two_residuals():
    nodes = [
        node("MatMul", "x w", "p"),
        node("Add", "p r", "a"),
        node("Reshape", "a shape", "b"),
        node("Add", "b q", "y"),
    ]
    feeds = {"x": floats(6, 9), "r": floats(6, 20), "q": floats(2, 3, 20)}
    model = make_model(nodes, feeds, "y", {"w": filters(9, 20), "shape": [2, 3, 20]})
    assert_native(model, feeds, steps=["matmul"])


def test_a_batch_of_products_takes_no_late_terms():
    nodes = [node("MatMul", "x w", "p"), node("Add", "p r", "a"), node("Add", "a r", "y")]
    feeds = {"x": floats(3, 6, 9), "r": floats(3, 6, 20)}
    model = make_model(nodes, feeds, "y", {"w": filters(3, 9, 20)})
    assert_native(model, feeds, steps=["matmul", "chain"])


def test_a_convolution_keeps_its_epilogue_while_its_pixels_become_tokens():
    nodes = [node("Conv", "x w", "c", group=20), node("Reshape", "c shape", "r")]
    nodes += [node("Transpose", "r", "t", perm=[0, 2, 1]), node("Gelu", "t", "y")]
    constants = {"w": floats(20, 1, 3, 3), "shape": np.int64([2, 20, -1])}
    feeds = {"x": floats(2, 20, 7, 6)}
    assert_native(make_model(nodes, feeds, "y", constants, opset=20), feeds, steps=["depthwise"])
