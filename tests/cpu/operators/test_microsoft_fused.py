import numpy as np
import pytest

from epkit_api.errors import Unsupported
from tests.support.contrib import MISFIT, ask_onnxruntime, assert_as_onnxruntime, run_contrib
from tests.support.models import floats
from tests.support.oracles import assert_same

X, W, BIAS = floats(2, 4, 6, 5), floats(6, 2, 3, 2), floats(6)
WINDOW = {"group": 2, "pads": [1, 0, 1, 1], "strides": [2, 1]}


@pytest.mark.parametrize(
    ("a", "b", "flags"),
    [
        ((2, 3, 4), (4, 5), ""),
        ((2, 4, 3), (1, 5, 4), "transA transB"),
        ((4,), (5, 4), "transA transB"),
        ((4,), (4,), ""),
        ((3, 2, 6, 4), (2, 6, 4, 5), "transBatchA"),
        ((4, 2, 6, 3), (5, 2, 6, 4), "transA transB transBatchA transBatchB"),
    ],
)
def test_matmul(a, b, flags):
    options = dict.fromkeys(flags.split(), 1)
    assert_as_onnxruntime("FusedMatMul", floats(*a), floats(*b, seed=1), alpha=0.5, **options)


def test_the_older_name_of_matmul():
    assert_as_onnxruntime("TransposeMatMul", floats(3, 4), floats(5, 4), transB=1)


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        *[(name, {}) for name in ("Relu", "Sigmoid", "Softplus", "Softsign", "Tanh")],
        *[(name, {"activation_alpha": 0.3}) for name in ("Elu", "LeakyRelu", "ThresholdedRelu")],
        ("HardSigmoid", {"activation_alpha": 0.3, "activation_beta": 0.4}),
        ("Selu", {"activation_alpha": 0.3, "activation_gamma": 2.0}),
    ],
)
def test_gemm(activation, parameters):
    options = {"activation": activation, "transB": 1, "alpha": 0.5, "beta": 2.0, **parameters}
    assert_as_onnxruntime("FusedGemm", floats(3, 4), floats(6, 4), BIAS, **options)


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        (None, None),
        ("Relu", None),
        ("Tanh", None),
        ("LeakyRelu", [0.1]),
        ("Clip", [-1.0, 2.0]),
        ("HardSigmoid", [0.3, 0.4]),
    ],
)
@pytest.mark.parametrize("residual", [None, floats(2, 6, 3, 5)])
def test_conv(activation, parameters, residual):
    options = {"activation": activation, "activation_params": parameters, **WINDOW}
    assert_as_onnxruntime("FusedConv", X, W, BIAS, residual, **options)


def test_conv_with_channels_last():
    (y,) = ask_onnxruntime("Conv", X, W, BIAS, domain="", **WINDOW)
    x, w, y = (np.moveaxis(array, 1, -1) for array in (X, W, y))
    assert_same(run_contrib("NhwcConv", x, w, BIAS, **WINDOW), [y])


def test_causal_conv():
    arrays = floats(2, 6, 5), floats(6, 1, 3), BIAS, floats(2, 6, 4)
    assert_as_onnxruntime("CausalConvWithState", *arrays, outputs=2, activation="silu", dilation=2)


def test_refusals():
    with pytest.raises(Unsupported, match="activation='Cos'"):
        run_contrib("FusedConv", X, W, activation="Cos", **WINDOW)
    with pytest.raises(MISFIT, match="'Clip' takes 2 activation_params, but has 0"):
        run_contrib("FusedConv", X, W, activation="Clip", **WINDOW)
    with pytest.raises(MISFIT, match="transBatchA needs rank 3"):
        run_contrib("FusedMatMul", floats(2, 2), floats(2, 2), transBatchA=1)
