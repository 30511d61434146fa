"""Producers write straight into a Concat's result."""

import numpy as np
import pytest

from tests.support.convolutions import filters
from tests.support.models import floats, make_model, node
from tests.support.native import assert_native, cpu_session, run_with_steps

CONSTANTS = {
    "w": filters(40, 40, 1, 1),
    "square": filters(40, 40, 3, 3),
    "each": filters(40, 1, 3, 3),
    "one": filters(1, 40, 3, 3),
    "twice": np.float32([1, 1, 2, 2]),
    "up": filters(40, 7, 2, 2),
}
SAME = {"pads": [1] * 4}


def copies_made(nodes, outputs="y"):
    """Checks the results, and counts the copies. The input is channels last already."""
    nodes = [node("Transpose", "image", "x", perm=[0, 3, 1, 2]), *nodes]
    nodes += [node("Transpose", name, f"{name}_", perm=[0, 2, 3, 1]) for name in outputs.split()]
    names = " ".join(f"{name}_" for name in outputs.split())
    model = make_model(nodes, {"image": (np.float32, ["n", "h", "w", 40])}, names, CONSTANTS)
    feeds = [{"image": floats(*shape, 40)} for shape in [(2, 12, 14), (1, 2, 2)]]
    assert_native(model, *feeds)
    return run_with_steps(cpu_session(model), feeds[0])[1].count("copy")


def test_every_kind_of_producer():
    nodes = [
        node("Conv", "x one", "a", **SAME),
        node("Conv", "x w", "b"),
        node("Conv", "b square", "c", **SAME),
        node("Conv", "c each", "d0", group=40, **SAME),
        node("Add", "d0 b", "d"),
        node("MaxPool", "d", "e", kernel_shape=[3, 3], **SAME),
        node("AveragePool", "e", "small", kernel_shape=[2, 2], strides=[2, 2]),
        node("Resize", "small - twice", "f"),
        node("Concat", "a b c d e f", "y", axis=1),
    ]
    assert copies_made(nodes) == 0


def test_concats_that_grow_share_the_longest():
    nodes = [
        node("Conv", "x w", "a"),
        node("Conv", "a square", "b", **SAME),
        node("Concat", "a b", "ab", axis=1),
        node("MaxPool", "ab", "c", kernel_shape=[3, 3], **SAME),
        node("Concat", "a b c", "abc", axis=1),
        node("AveragePool", "abc", "d", kernel_shape=[3, 3], **SAME),
        node("Concat", "a b c d", "y", axis=1),
    ]
    assert copies_made(nodes) == 0


def test_pieces_joined_again_in_their_order_are_a_view():
    nodes = [
        node("Split", "x", "p q r s", axis=1, num_outputs=4),
        node("Concat", "q r", "middle", axis=1),
        node("Neg", "middle", "y"),
    ]
    assert copies_made(nodes) == 0


def test_nested_concats_and_split_pieces():
    nodes = [
        node("Conv", "x w", "a"),
        node("Split", "a", "a0 a1", axis=1, num_outputs=2),
        node("Conv", "x square", "b", **SAME),
        node("Concat", "b a0 a1", "inner", axis=-3),
        node("MaxPool", "inner", "c", kernel_shape=[3, 3], **SAME),
        node("Concat", "c inner", "y", axis=1),
    ]
    assert copies_made(nodes) == 0


@pytest.mark.parametrize(
    ("joins", "outputs", "copies"),
    [
        ([node("Concat", "a a", "y", axis=1)], "y", 1),
        ([node("Concat", "x a", "y", axis=1)], "y", 1),
        ([node("Concat", "a a", "y", axis=2)], "y", 1),
        ([node("Concat", "a x", "y", axis=2)], "y", 2),
        ([node("Concat", "a x", "y", axis=1)], "a y", 2),
        ([node("Concat", "a x", "y", axis=1), node("Concat", "x a", "z", axis=1)], "y z", 3),
        (
            [node("Split", "a", "p q", axis=1, num_outputs=2), node("Concat", "q p", "y", axis=1)],
            "y",
            2,
        ),
    ],
)
def test_what_is_not_in_place_is_copied(joins, outputs, copies):
    assert copies_made([node("Conv", "x w", "a"), *joins], outputs) == copies


def test_transposed_convolution_beside_a_skip_connection():
    nodes = [
        node("Conv", "x w", "skip"),
        node("MaxPool", "skip", "small", kernel_shape=[2, 2], strides=[2, 2]),
        node("ConvTranspose", "small up", "large", strides=[2, 2]),
        node("Concat", "large skip", "y", axis=1),
    ]
    assert copies_made(nodes) == 1
