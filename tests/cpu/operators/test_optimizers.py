import numpy as np
import pytest

from epkit_api.errors import InvalidModel
from tests.support.models import floats
from tests.support.oracles import assert_same, run_op

TRAINING = "ai.onnx.preview.training"


def step(op_type, count, *arrays, **attributes):
    options = {"domain": TRAINING, "domains": {TRAINING: 1}, **attributes}
    return run_op(op_type, np.float64(0.5), np.int64(count), *arrays, **options)


def test_adagrad_decays_its_rate():
    got = step("Adagrad", 4, *np.float32([1, 3, 16]), decay_factor=0.25, outputs=2)
    assert_same(got, [np.array(1 - 0.25 * 3 / 5, np.float32), np.array(25, np.float32)])


def test_adams_first_corrected_step_is_as_long_as_the_rate():
    x, gradient, zeros = np.float64([1, 2]), np.float64([30, -4]), np.zeros(2)
    got = step("Adam", 1, x, gradient, zeros, zeros, norm_coefficient_post=0.5, outputs=3)
    assert_same(got, [np.float64([0.25, 1.25]), gradient / 10, gradient**2 / 1000])


@pytest.mark.parametrize(("mode", "moved"), [("standard", [8.5, 9]), ("nesterov", [7.25, 8.5])])
def test_momentum_broadcasts_and_weighs_later_gradients(mode, moved):
    attributes = {"alpha": 0.5, "beta": 0.5, "norm_coefficient": 0.0, "mode": mode}
    arrays = np.float32([10]), np.float32([4, 2]), np.float32(2)
    got = step("Momentum", 1, *arrays, outputs=2, **attributes)
    assert_same(got, [np.float32(moved), np.float32([3, 2])])


def test_inputs_must_come_in_whole_groups():
    with pytest.raises(InvalidModel, match="each tensor needs 4 inputs"):
        step("Adam", 0, *floats(5, 2), outputs=3)
