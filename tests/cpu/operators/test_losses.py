import numpy as np
import pytest

from tests.support.layers import assert_like_onnxruntime, assert_refused, f32
from tests.support.models import floats
from tests.support.oracles import assert_same, run_op

LOSSES = ["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"]


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize("op_type", LOSSES)
def test_weights_and_ignored_labels(op_type, reduction):
    inputs = floats(2, 4, 3), np.array([[0, -100, 3], [2, 2, -100]]), np.abs(floats(4))
    assert_like_onnxruntime(op_type, *inputs, reduction=reduction, ignore_index=-100)


def test_an_ignored_sample_costs_nothing_whatever_it_holds():
    scores = f32([-np.inf, np.nan], [-1, -3])
    got = run_op(LOSSES[0], scores, np.int32([0, 1]), ignore_index=0)
    assert_same(got, [np.array(3, np.float32)])


def test_cross_entropy_of_large_tied_and_confident_scores():
    scores = f32([1000, 1000], [1000, 0], [50, 0])
    (losses,) = run_op(LOSSES[1], scores, [0, 1, 0], reduction="none")
    assert_same(losses, f32(np.log(2), 1000, np.exp(-50)), atol=0)


@pytest.mark.parametrize("op_type", LOSSES)
def test_an_empty_batch_of_halves(op_type):
    got = run_op(op_type, np.zeros((0, 3), np.float16), np.zeros(0, np.int64), reduction="sum")
    assert_same(got, [np.zeros((), np.float16)])


@pytest.mark.parametrize("op_type", LOSSES)
def test_refusals(op_type):
    scores = floats(2, 3)
    assert_refused("label 3 is out of range", op_type, scores, [0, 3])
    assert_refused("label -1 is out of range", op_type, scores, [0, -1])
    assert_refused("class for each sample", op_type, scores, [0])
    assert_refused("weight for each class", op_type, scores, [0, 1], floats(2))
    assert_refused("reduction", op_type, scores, [0, 1], reduction="max")
