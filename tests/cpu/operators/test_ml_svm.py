import numpy as np
import pytest

from epkit_api.errors import InvalidArgument, InvalidModel, RunError
from tests.support.models import floats, single_op
from tests.support.oracles import assert_same, check_inference, run_onnxruntime, run_op, run_plain

ML = {"domain": "ai.onnx.ml"}
KERNELS = ["LINEAR", "POLY", "RBF", "SIGMOID"]


def classifier(per_class, *, probabilities=False, **changes):
    classes, vectors = len(per_class), sum(per_class)
    pairs = classes * (classes - 1) // 2
    return {
        "outputs": 2,
        "classlabels_ints": list(range(10, 10 + classes)),
        "vectors_per_class": per_class,
        "support_vectors": floats(vectors * 3).tolist(),
        "coefficients": floats((classes - 1) * vectors, seed=1).tolist(),
        "rho": floats(pairs, seed=2).tolist(),
        "kernel_params": [0.3, 0.5, 3.0],
        "prob_a": [-1.5] * pairs if probabilities else None,
        "prob_b": floats(pairs, seed=3).tolist() if probabilities else None,
        **ML,
        **changes,
    }


def assert_like_onnxruntime(op_type, x, **settings):
    wanted = run_onnxruntime(*single_op(op_type, x, **settings))
    assert_same(run_op(op_type, x, **settings), wanted)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("per_class", [[2, 3], [2, 1, 3], [1, 2, 0, 3, 2]])
@pytest.mark.parametrize("probabilities", [False, True])
def test_classifier(kernel, per_class, probabilities):
    settings = classifier(per_class, probabilities=probabilities, kernel_type=kernel)
    assert_like_onnxruntime("SVMClassifier", floats(20, 3), **settings)


@pytest.mark.parametrize("dtype", [np.float64, np.int32, np.int64])
def test_a_vector_of_another_dtype(dtype):
    assert_like_onnxruntime("SVMClassifier", np.array([1, -2, 3], dtype), **classifier([2, 1, 3]))


def test_classifier_without_support_vectors():
    settings = {"classlabels_strings": list("abc"), "kernel_params": [0.0] * 3, "rho": [0.5]}
    settings |= {"coefficients": floats(12).tolist(), "post_transform": "SOFTMAX"}
    assert_like_onnxruntime("SVMClassifier", floats(9, 4), outputs=2, **ML, **settings)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("one_class", [0, 1])
def test_regressor(kernel, one_class):
    settings = {"n_supports": 4, "support_vectors": floats(12).tolist(), "rho": [0.1]}
    settings |= {"coefficients": floats(4).tolist(), "kernel_params": [0.3, 0.5, 2.0]}
    settings |= {"kernel_type": kernel, "one_class": one_class}
    assert_like_onnxruntime("SVMRegressor", floats(20, 3), **ML, **settings)


def test_regressor_without_support_vectors():
    [y] = run_op("SVMRegressor", np.int64([[1, 2]]), coefficients=[3.0, 4.0], rho=[0.5], **ML)
    assert_same(y, np.float32([[11.5]]))


def test_distances_far_from_the_origin():
    settings = {"n_supports": 1, "support_vectors": [2.0**30], "coefficients": [1.0], "rho": [0.0]}
    settings |= {"kernel_type": "RBF", "kernel_params": [1.0, 0.0, 0.0]}
    [y] = run_op("SVMRegressor", np.array([[2.0**30 + 1]]), **ML, **settings)
    assert_same(y, np.float32([[np.exp(-1)]]))


def test_rows_are_independent_across_blocks():
    settings = classifier([700, 700, 700], probabilities=True, kernel_type="RBF")
    x = floats(1200, 3)
    x[0] = np.nan
    labels, scores = run_plain(*single_op("SVMClassifier", x, **settings))
    assert np.isnan(scores[0]).all()
    few = run_plain(*single_op("SVMClassifier", x[1::100], **settings))
    assert_same([labels[1::100], scores[1::100]], few)


def test_no_rows():
    labels, scores = run_op("SVMClassifier", floats(0, 3), **classifier([1, 1, 1, 1]))
    assert (labels.shape, scores.shape) == ((0,), (0, 6))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"support_vectors": [1.0] * 6}, "takes 2 features, but the input has 3"),
        ({"support_vectors": [1.0] * 7}, "do not divide into 3 rows"),
        ({"vectors_per_class": [4, -1, 0]}, "cannot have -1 support vectors"),
        ({"vectors_per_class": [1, 2]}, "'vectors_per_class' must have 3 entries"),
        ({"coefficients": [1.0]}, "'coefficients' must have 6 entries"),
        ({"rho": [1.0]}, "'rho' must have 3 entries"),
        ({"prob_a": [1.0] * 3}, "'prob_b' must have 3 entries"),
        ({"kernel_type": "CUBIC"}, "'CUBIC'"),
    ],
)
def test_refusals(changes, message):
    model, feeds = single_op("SVMClassifier", floats(1, 3), **classifier([1, 1, 1], **changes))
    with pytest.raises((InvalidModel, InvalidArgument), match=message):
        check_inference(model, feeds)
    with pytest.raises((InvalidModel, RunError), match=message):
        run_plain(model, feeds)
