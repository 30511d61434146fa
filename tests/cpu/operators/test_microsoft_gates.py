import numpy as np
import pytest

from epkit_api.errors import Unsupported
from epkit_api.ops.contrib import MICROSOFT
from tests.support.contrib import MISFIT, assert_as_onnxruntime, run_contrib
from tests.support.models import floats, single_op
from tests.support.native import assert_native

X, Y = floats(2, 3, 8), floats(2, 3, 8, seed=1) * 3


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float16, 4e-3)])
@pytest.mark.parametrize(
    ("op_type", "arrays", "options"),
    [
        ("GatedAdd", [X, Y, floats(2, 3, 1)], {}),
        ("GatedRMSNorm", [X, floats(8), Y], {}),
        ("GatedRMSNorm", [X, floats(4), Y], {"activation": "sigmoid", "epsilon": 0.5}),
        ("LinearAttentionGate", [X * 50, floats(8), -abs(floats(8))], {}),
        ("LinearAttentionGate", [X, floats(8), -abs(floats(8)), Y], {"outputs": 2}),
    ],
)
def test_both_paths(op_type, arrays, options, dtype, tolerance):
    stays_wide = op_type == "LinearAttentionGate"
    arrays = [x if stays_wide and x.ndim == 1 else x.astype(dtype) for x in arrays]
    bounds = {"rtol": tolerance, "atol": tolerance}
    assert_as_onnxruntime(op_type, *arrays, **options, **bounds)
    assert_native(*single_op(op_type, *arrays, domain=MICROSOFT, **options), **bounds)


@pytest.mark.parametrize(
    ("op_type", "arrays", "options", "error", "message"),
    [
        ("GatedAdd", [X, Y, Y], {}, MISFIT, "one for each row"),
        ("GatedAdd", [X, Y, Y, floats(8, 1)], {}, Unsupported, "gate_weight"),
        ("GatedRMSNorm", [X, floats(3), Y], {}, MISFIT, "not a multiple of 3"),
        (
            "LinearAttentionGate",
            [X, floats(8), floats(8)],
            {"outputs": 2},
            MISFIT,
            "needs the input",
        ),
    ],
)
def test_refusals(op_type, arrays, options, error, message):
    with pytest.raises(error, match=message):
        run_contrib(op_type, *arrays, **options)
