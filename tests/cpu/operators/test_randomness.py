import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto

from epkit.loading import load_model
from epkit_api.dims import Facts
from epkit_api.errors import RunError
from epkit_api.inference import Simplifier
from epkit_cpu import reference
from tests.support.models import floats, single_op
from tests.support.oracles import assert_same, run_op

MANY = 20_000


def two_runs(**attributes):
    """What one loaded model draws, when it is planned anew for each run."""
    model, _ = single_op("RandomUniform", shape=[8], **attributes)
    graph = load_model(model.SerializeToString()).graph
    plans = [Simplifier(evaluate=reference.evaluate)(graph, [], Facts()) for _ in range(2)]
    assert all(plan.nodes for plan in plans)
    return [reference.interpret(plan, [])[0].tolist() for plan in plans]


@pytest.mark.parametrize("seed", [0.0, 7.0, 0.25, -3.0, 1e20])
def test_a_seed_repeats_the_stream_and_not_the_run(seed):
    first, second = two_runs(seed=seed)
    assert first != second
    assert two_runs(seed=seed) == [first, second]
    assert two_runs(seed=seed * 2 + 0.125)[0] != first


def test_without_a_seed_nothing_repeats():
    assert two_runs()[0] != two_runs()[0]


def test_normal_moments():
    (y,) = run_op("RandomNormalLike", np.zeros(MANY), mean=3.0, scale=2.0, seed=1.0)
    assert y.dtype == np.float64
    np.testing.assert_allclose([y.mean(), y.std()], [3, 2], atol=0.05)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32])
def test_uniform_stays_below_its_upper_bound(dtype):
    (y,) = run_op("RandomUniformLike", np.zeros(MANY, dtype), low=-1.0, seed=1.0, opset=22)
    assert y.dtype == dtype
    wide = y.astype(np.float64)
    assert -1 <= wide.min() < -0.99 < 0.99 < wide.max() < 1
    assert abs(wide.mean()) < 0.02


@pytest.mark.parametrize("op_type", ["RandomNormalLike", "RandomUniformLike", "Bernoulli"])
@pytest.mark.parametrize("shape", [(), (0, 2)])
def test_scalar_and_empty_draws(op_type, shape):
    (y,) = run_op(op_type, np.zeros(shape, np.float32), dtype=TensorProto.FLOAT16)
    assert (y.dtype, y.shape) == (np.float16, shape)


def test_bernoulli_frequencies():
    chances = np.tile(np.float32([0, 0.2, 1]), (MANY, 1))
    (y,) = run_op("Bernoulli", chances, dtype=TensorProto.BOOL, seed=1.0)
    assert y.mean(0).tolist() == [0, pytest.approx(0.2, abs=0.01), 1]


def test_multinomial_frequencies():
    logits = np.float32([[-np.inf, 1000, 1000 + np.log(3)], [0, -np.inf, -np.inf], [0, np.inf, 0]])
    (y,) = run_op("Multinomial", logits, sample_size=MANY, seed=1.0)
    assert y.dtype == np.int32
    shares = [np.bincount(row, minlength=3) / MANY for row in y]
    np.testing.assert_allclose(shares, [[0, 0.25, 0.75], [1, 0, 0], [0, 1, 0]], rtol=0.05)
    with pytest.raises(RunError, match="no class that can be drawn"):
        run_op("Multinomial", np.float32([[-np.inf]]))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_training_dropout_scales_what_it_keeps(dtype):
    x = floats(MANY).astype(dtype)
    y, mask = run_op("Dropout", x, np.float32(0.75), np.True_, outputs=2, seed=1)
    assert mask.mean() == pytest.approx(0.25, abs=0.01)
    assert_same(y, np.where(mask, x * 4, 0))


def test_dropout_that_drops_nothing():
    x = floats(3)
    assert_same(run_op("Dropout", x, np.float32(0), np.True_, outputs=2), [x, np.ones(3, bool)])
    assert_same(run_op("Dropout", x, np.float32(1), np.False_), [x])
    assert_same(run_op("Dropout", x, ratio=0.9, outputs=2, opset=7), [x, np.ones_like(x)])
    with pytest.raises(RunError, match="below 1"):
        run_op("Dropout", x, np.float32(1), np.True_)
