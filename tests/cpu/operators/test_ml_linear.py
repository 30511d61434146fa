from statistics import NormalDist

import numpy as np
import pytest

from epkit_api.errors import InvalidArgument, InvalidModel, RunError
from tests.support.models import floats, single_op
from tests.support.oracles import assert_same, check_inference, run_onnxruntime, run_op, run_plain

ML = {"domain": "ai.onnx.ml"}


def regress(x, **attributes):
    return run_op("LinearRegressor", x, **ML, **attributes)[0]


def classify(x, **attributes):
    return run_op("LinearClassifier", x, outputs=2, **ML, **attributes)


@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
def test_classifier(transform, dtype):
    x = (floats(20, 4) * 3).astype(dtype)
    settings = {
        "coefficients": floats(12).tolist(),
        "intercepts": floats(3).tolist(),
        "classlabels_strings": ["a", "b", "c"],
        "post_transform": transform,
    }
    wanted = run_onnxruntime(*single_op("LinearClassifier", x, outputs=2, **ML, **settings))
    assert_same(classify(x, **settings), wanted)


@pytest.mark.parametrize("intercepts", [None, [0.0]])
def test_two_classes_with_one_row_of_coefficients(intercepts):
    x = np.float32([[1, 2], [2, 1], [1, 1]])
    got = classify(x, coefficients=[1.0, -1.0], intercepts=intercepts, classlabels_ints=[5, 7])
    assert_same(got, [np.int64([5, 7, 5]), np.float32([[1, -1], [-1, 1], [0, 0]])])


def test_the_label_survives_a_saturated_transform():
    settings = {"classlabels_ints": [0, 1, 2], "post_transform": "LOGISTIC"}
    labels, scores = classify(np.float32([1]), coefficients=[50.0, 60.0, -200.0], **settings)
    assert (labels.tolist(), scores.tolist()) == ([1], [[1, 1, 0]])


def test_regressor_keeps_the_precision_of_doubles():
    y = regress(np.array([[1e9 + 1, 1e9]]), coefficients=[1.0, -1.0, 0.0, 0.0], targets=2)
    assert_same(y, np.float32([[1, 0]]))


def test_no_rows():
    settings = {"classlabels_ints": [0, 1], "post_transform": "SOFTMAX"}
    labels, scores = classify(floats(0, 2), coefficients=floats(4).tolist(), **settings)
    assert (labels.shape, scores.shape) == ((0,), (0, 2))


def test_probit():
    p = np.concatenate([np.linspace(0.001, 0.999, 999), np.logspace(-300, -3), [1 - 1e-12]])
    y = regress(np.append(p, [0, 1, 2])[:, None], coefficients=[1.0], post_transform="PROBIT")
    wanted = [*map(NormalDist().inv_cdf, p), -np.inf, np.inf, np.nan]
    np.testing.assert_allclose(y.ravel(), wanted, rtol=2e-7)


def test_softmax_zero_leaves_zeros_out():
    x = np.float32([[0, -200, -200], [0, 0, 0]])
    y = regress(
        x, coefficients=np.eye(3).ravel().tolist(), targets=3, post_transform="SOFTMAX_ZERO"
    )
    assert y.tolist() == [[0, 0.5, 0.5], [0, 0, 0]]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"coefficients": [1.0] * 3}, "takes 3 features, but the input has 2"),
        ({"coefficients": [1.0] * 3, "targets": 2}, "do not divide into 2 rows"),
        ({"coefficients": [1.0] * 2, "intercepts": [1.0] * 2}, "'intercepts' must have 0 or 1"),
        ({"coefficients": [1.0] * 2, "targets": 0}, "must be positive"),
        ({"coefficients": [1.0] * 2, "post_transform": "EXP"}, "'EXP'"),
    ],
)
def test_refusals(settings, message):
    model, feeds = single_op("LinearRegressor", floats(1, 2), **ML, **settings)
    with pytest.raises((InvalidModel, InvalidArgument), match=message):
        check_inference(model, feeds)
    with pytest.raises((InvalidModel, RunError), match=message):
        run_plain(model, feeds)


def test_a_classifier_needs_labels():
    with pytest.raises(InvalidModel, match="exactly one of classlabels"):
        classify(floats(1, 2), coefficients=[1.0, 1.0])
