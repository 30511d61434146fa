import math

import ml_dtypes
import numpy as np
import pytest

from epkit_api.errors import EpkitError
from tests.support.models import floats, single_op
from tests.support.oracles import assert_same, run_onnxruntime, run_op

PLAIN = (
    "Celu Elu Gelu HardSigmoid HardSwish LeakyRelu Mish Relu Selu Sigmoid Softplus Softsign Swish "
    "ThresholdedRelu"
).split()
SOFTMAXES = ["Hardmax", "LogSoftmax", "Softmax"]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
@pytest.mark.parametrize("shape", [(), (0, 2)])
def test_scalars_and_empty_tensors_keep_their_type(shape, dtype):
    x = np.full(shape, -0.5, dtype)
    for op_type in [*PLAIN, "PRelu", "GeGLU", "SwiGLU"]:
        (y,) = run_op(op_type, *[x] * (1 if op_type in PLAIN else 2), opset=29)
        assert isinstance(y, np.ndarray) and (y.dtype, y.shape) == (x.dtype, shape), op_type


@pytest.mark.parametrize("op_type", PLAIN)
def test_large_inputs_do_not_overflow(op_type):
    (y,) = run_op(op_type, np.float32([-1e30, -200, 200, 1e30]), opset=29)
    assert np.isfinite(y).all()


def exact_gelu(x):
    return x * math.erfc(-x / math.sqrt(2)) / 2


def tanh_gelu(x):
    return x / (1 + math.exp(-math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)))


@pytest.mark.parametrize(
    ("op_type", "attributes", "function"),
    [
        ("Elu", {}, lambda x: x if x > 0 else math.expm1(x)),
        ("Gelu", {}, exact_gelu),
        ("Gelu", {"approximate": "tanh"}, tanh_gelu),
        ("Sigmoid", {}, lambda x: 1 / (1 + math.exp(-x))),
        ("Softplus", {}, lambda x: math.log1p(math.exp(x))),
    ],
)
@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 2e-5), (np.float64, 1e-13)])
def test_small_results_keep_their_digits(op_type, attributes, function, dtype, rtol):
    x = np.append(np.linspace(-9, 9, 1001), [-1e-12, 1e-12]).astype(dtype)
    wanted = dtype([function(value) for value in x.tolist()])
    assert_same(run_op(op_type, x, **attributes), [wanted], rtol, 0)


def test_integers_stay_exact():
    x = np.int64([-(2**60) - 1, 0, 2**60 + 1])
    assert run_op("Relu", x)[0].tolist() == [0, 0, 2**60 + 1]
    assert run_op("PRelu", x, np.int64([2]))[0].tolist() == [-(2**61) - 2, 0, 2**60 + 1]
    assert run_op("Shrink", x, bias=1.0)[0].tolist() == [-(2**60), 0, 2**60]
    assert_same(run_op("Shrink", np.uint8([1, 9]), bias=1.5, lambd=2.0), [np.uint8([0, 7])])


@pytest.mark.parametrize("op_type", SOFTMAXES)
@pytest.mark.parametrize("opset", [9, 11, 13])
@pytest.mark.parametrize("attributes", [{}, {"axis": 0}, {"axis": -2}])
def test_softmaxes_flatten_before_opset_13(op_type, opset, attributes):
    x = floats(2, 3, 4, 5) * 30
    wanted = run_onnxruntime(*single_op(op_type, x, opset=opset, **attributes))
    assert_same(run_op(op_type, x, opset=opset, **attributes), wanted)


@pytest.mark.parametrize("op_type", SOFTMAXES)
@pytest.mark.parametrize("shape", [(0, 3), (3, 0)])
def test_softmaxes_of_nothing(op_type, shape):
    assert_same(run_op(op_type, floats(*shape)), [floats(*shape)])


def test_masked_and_tied_logits():
    x = np.float32([-np.inf, 1e38, 1e38])
    assert run_op("Softmax", x)[0].tolist() == [0, 0.5, 0.5]
    assert_same(run_op("LogSoftmax", x), [np.float32([-np.inf, -math.log(2), -math.log(2)])])
    assert run_op("Hardmax", x)[0].tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("op_type", "arrays", "attributes", "words"),
    [
        ("PRelu", [floats(1, 3), floats(2, 3)], {}, "slope"),
        ("SwiGLU", [floats(2, 3), floats(1, 3)], {}, "must agree"),
        ("GeGLU", [floats(2), floats(2)], {"approximate": "fast"}, "'approximate' must be"),
        ("Softmax", [floats(2)], {"axis": 1}, "out of range"),
    ],
)
def test_refusals(op_type, arrays, attributes, words):
    with pytest.raises(EpkitError, match=words):
        run_op(op_type, *arrays, opset=29, **attributes)
