import numpy as np
import pytest

from epkit_api.errors import Unsupported
from tests.support.contrib import MISFIT, ask_onnxruntime, assert_as_onnxruntime, run_contrib
from tests.support.models import floats
from tests.support.oracles import assert_same

X, BIAS = floats(2, 3, 8) * 3, floats(8)


@pytest.mark.parametrize(
    ("op_type", "arrays", "options"),
    [
        ("Gelu", [X], {}),
        ("Gelu", [X[0, 0, 0]], {}),
        ("FastGelu", [X], {}),
        ("FastGelu", [X, BIAS], {}),
        ("BiasGelu", [X, BIAS], {}),
        ("BiasGelu", [X[:0], BIAS], {}),
        ("QuickGelu", [X], {}),
        ("QuickGelu", [X], {"alpha": 1.0}),
    ],
)
def test_gelus(op_type, arrays, options):
    assert_as_onnxruntime(op_type, *arrays, **options)


def test_the_right_half_gates_the_left():
    (gate,) = ask_onnxruntime("BiasGelu", X[..., 4:], BIAS[4:])
    assert_same(run_contrib("BiasSplitGelu", X, BIAS), [(X + BIAS)[..., :4] * gate])


def test_bias_add_rounds_once():
    x, one = np.full((1, 1, 1), 2048, np.float16), np.ones((1, 1, 1), np.float16)
    assert_same(run_contrib("BiasAdd", x, one[0, 0], one), [x + 2])


@pytest.mark.parametrize(
    ("op_type", "arrays", "options", "error", "message"),
    [
        ("BiasGelu", [X, BIAS[:1]], {}, MISFIT, r"must have shape \[8\]"),
        ("BiasSplitGelu", [X[..., :7], BIAS[:7]], {}, MISFIT, "not a multiple of 2"),
        ("BiasGelu", [X], {}, MISFIT, "the input 'B' is missing"),
        ("BiasGelu", [X, BIAS.astype(np.float16)], {}, MISFIT, "must match"),
        ("Gelu", [X.astype(np.int32)], {}, MISFIT, "'X' is int32, expected one of float"),
        ("QuickGelu", [X], {"alpha": "one"}, MISFIT, "'alpha' is 'one', expected float"),
        ("Gelu", [X, BIAS], {}, Unsupported, "only its first 1 inputs"),
        ("Gelu", [X], {"outputs": 2}, Unsupported, "only its first 1 outputs"),
        ("Gelu", [X], {"approximate": "tanh"}, Unsupported, "'approximate' is not implemented"),
    ],
)
def test_refusals(op_type, arrays, options, error, message):
    with pytest.raises(error, match=message):
        run_contrib(op_type, *arrays, **options)
