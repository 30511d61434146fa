import numpy as np
import pytest
from onnx.numpy_helper import from_array

from epkit_api.errors import InvalidArgument, InvalidModel, RunError
from tests.support.models import floats, single_op
from tests.support.oracles import assert_same, check_inference, run_onnxruntime, run_op

NUMERIC = [np.float32, np.float64, np.int32, np.int64]


def run(op_type, *arrays, version=4, **attributes):
    domains = {"ai.onnx.ml": version}
    return run_op(op_type, *arrays, domain="ai.onnx.ml", domains=domains, **attributes)[0]


def assert_like_onnxruntime(op_type, *arrays, **attributes):
    model, feeds = single_op(op_type, *arrays, domain="ai.onnx.ml", **attributes)
    [wanted] = run_onnxruntime(model, feeds)
    assert_same(run(op_type, *arrays, **attributes), wanted)
    assert check_inference(model, feeds)[0].outputs[0].shape == wanted.shape


def strings(items):
    return np.array(items, object)


@pytest.mark.parametrize("shape", [(5,), (2, 5), (2, 3, 5)])
@pytest.mark.parametrize("indices", [3, [4, 0, 4], [[1, 2], [3, 0]]])
def test_array_feature_extractor(shape, indices):
    assert_like_onnxruntime("ArrayFeatureExtractor", floats(*shape), np.int64(indices))


def test_array_feature_extractor_selects_no_strings():
    assert run("ArrayFeatureExtractor", strings(["a"]), np.int64([])).shape == (1, 0)


def test_binarizer_compares_integers_exactly():
    x = np.int64([2**53, 2**53 + 1, -1])
    assert_same(run("Binarizer", x, threshold=2.0**53), np.int64([0, 1, 0]))
    assert_same(run("Binarizer", np.int32([-1, 0]), threshold=-0.5), np.int32([0, 1]))
    assert_same(run("Binarizer", np.int32([5]), threshold=-1e30), np.int32([1]))
    assert_same(run("Binarizer", np.float64(np.nan)), np.array(0.0))


@pytest.mark.parametrize("dtype", NUMERIC)
@pytest.mark.parametrize("norm", ["MAX", "L1", "L2"])
def test_normalizer(dtype, norm):
    x = np.array([[1, -8, 4], [0, 0, 0], [-1, -2, -4], [0, -3, -1]], dtype)
    assert_like_onnxruntime("Normalizer", x, norm=norm)
    assert_like_onnxruntime("Normalizer", x[0], norm=norm)


def test_normalizer_survives_extreme_and_empty_rows():
    x = np.float32([[3e30, 4e30], [3e-30, -4e-30]])
    assert_same(run("Normalizer", x, norm="L2"), np.float32([[0.6, 0.8], [0.6, -0.8]]))
    assert run("Normalizer", floats(2, 0)).shape == (2, 0)


@pytest.mark.parametrize("dtype", NUMERIC)
@pytest.mark.parametrize("count", [1, 3])
def test_scaler(dtype, count):
    tables = {"offset": floats(count).tolist(), "scale": floats(count, seed=1).tolist()}
    assert_like_onnxruntime("Scaler", (floats(4, 3) * 5).astype(dtype), **tables)


def test_scaler_subtracts_before_it_rounds():
    assert_same(run("Scaler", np.int64([2**40 + 1]), offset=[2.0**40]), np.float32([1]))


def test_imputer():
    x = np.array([[[np.nan, 0], [1, np.nan]]])
    y = run("Imputer", x, imputed_value_floats=[5.0, 6.0], replaced_value_float=np.nan)
    assert_same(y, np.array([[[5.0, 0], [1, 6]]]))
    assert_same(run("Imputer", x, imputed_value_floats=[5.0]), np.where(x == 0, 5, x))
    y = run("Imputer", np.int32([-1, 2]), imputed_value_int64s=[9], replaced_value_int64=-1)
    assert_same(y, np.int32([9, 2]))


def test_category_mapper_goes_both_ways():
    tables = {"cats_strings": ["a", "b"], "cats_int64s": [2**62 + 1, 2**62]}
    assert_like_onnxruntime("CategoryMapper", strings([["b", "?", "a"]]), **tables)
    assert_like_onnxruntime("CategoryMapper", np.int64([2**62, 0, 2**62 + 1]), **tables)


def test_first_label_encoder_goes_both_ways():
    settings = {"version": 1, "classes_strings": ["a", "b"]}
    assert_same(run("LabelEncoder", strings(["b", "?"]), **settings), np.int64([1, -1]))
    y = run("LabelEncoder", np.int64([1, -1, 2]), default_string="none", **settings)
    assert_same(y, strings(["b", "none", "none"]))


@pytest.mark.parametrize("version", [2, 4])
def test_label_encoder_finds_nan(version):
    x = np.float32([np.nan, -np.nan, 0.1, np.inf, -5])
    y = run("LabelEncoder", x, version=version, keys_floats=[np.nan, 0.1], values_int64s=[1, 2])
    assert_same(y, np.int64([1, 1, 2, -1, -1]))


@pytest.mark.parametrize(
    "keys", [strings(["a", "b", "a"]), np.int16([7, 2, 7]), np.array([1.0, 2, 1])]
)
def test_label_encoder_takes_the_last_of_equal_keys(keys):
    tables = {"keys_tensor": from_array(keys), "values_tensor": from_array(np.int32([1, 2, 3]))}
    assert_same(run("LabelEncoder", keys, **tables), np.int32([3, 2, 3]))


def test_label_encoder_defaults_on_a_scalar():
    y = run("LabelEncoder", np.int64(3), keys_int64s=[1], values_floats=[2.0])
    assert (y.shape, y.item(), np.signbit(y)) == ((), 0, True)
    y = run("LabelEncoder", np.int64(3), keys_int64s=[1], values_strings=["one"])
    assert_same(y, strings("_Unused"))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_one_hot_encoder_truncates(dtype):
    x = np.array([[4.9, -1.5], [0, 7]]).astype(dtype)
    assert_like_onnxruntime("OneHotEncoder", x, cats_int64s=[7, -1, 4])


def test_one_hot_encoder_has_no_category_for_nan():
    y = run("OneHotEncoder", np.float32([np.nan, np.inf]), cats_int64s=[0, -(2**63), 2**63 - 1])
    assert_same(y, np.zeros((2, 3), np.float32))


@pytest.mark.parametrize("widths", [[3, 2], [2, 4]])
def test_feature_vectorizer(widths):
    inputs = np.arange(6).reshape(2, 3), np.arange(4).reshape(2, 2) + 10
    assert_like_onnxruntime("FeatureVectorizer", *inputs, inputdimensions=widths)


def test_feature_vectorizer_takes_vectors_as_rows():
    assert_same(
        run("FeatureVectorizer", np.int32([1, 2]), np.int32([[3]])), np.float32([[1, 2, 3]])
    )


@pytest.mark.parametrize(
    ("op_type", "arrays", "attributes", "message"),
    [
        ("ArrayFeatureExtractor", [floats(2, 3), np.int64([3])], {}, "index 3 is out of range"),
        ("ArrayFeatureExtractor", [floats(2, 3), np.int64([-4])], {}, "index -4 is out of range"),
        ("OneHotEncoder", [strings(["a", "z"])], {"cats_strings": ["a"], "zeros": 0}, "'z' is not"),
    ],
)
def test_faults_in_the_data(op_type, arrays, attributes, message):
    with pytest.raises(RunError, match=message):
        run(op_type, *arrays, **attributes)


@pytest.mark.parametrize(
    ("op_type", "arrays", "attributes", "message"),
    [
        ("Scaler", [floats(2, 1)], {"scale": [1.0, 2.0]}, "2 scales, but the input has 1"),
        ("Normalizer", [floats(2)], {"norm": "L3"}, "'L3'"),
        ("Imputer", [floats(2)], {"imputed_value_int64s": [1]}, "are int64, but its input"),
        ("Imputer", [np.int32([0])], {"imputed_value_int64s": [2**40]}, "do not fit in int32"),
        ("Imputer", [floats(3)], {"imputed_value_floats": [1.0, 2.0]}, "2 imputed values"),
        ("OneHotEncoder", [floats(2)], {"cats_strings": ["a"]}, "categories are object"),
        ("LabelEncoder", [floats(2)], {"keys_int64s": [1], "values_int64s": [1]}, "keys are int64"),
        ("LabelEncoder", [floats(2)], {"keys_floats": [1.0], "values_int64s": [1, 2]}, "1 keys"),
        ("LabelEncoder", [floats(2)], {"keys_floats": [1.0]}, "exactly one of values_"),
        ("FeatureVectorizer", [floats(2, 1), floats(1, 1)], {}, "rows must agree"),
        ("FeatureVectorizer", [floats(2, 1)], {"inputdimensions": [1, 1]}, "must give 1 sizes"),
    ],
)
def test_refusals(op_type, arrays, attributes, message):
    with pytest.raises((InvalidModel, InvalidArgument), match=message):
        run(op_type, *arrays, **attributes)
