import numpy as np
import pytest
from onnx import TensorProto, helper

from epkit_api.errors import InvalidArgument, InvalidModel, RunError
from tests.support.models import floats, make_model, node, single_op
from tests.support.oracles import assert_same, check_inference, run_onnxruntime, run_op, run_plain

ML = {"domain": "ai.onnx.ml"}
FLOAT, DOUBLE, INT64, STRING = map(
    TensorProto.DataType.Value, ["FLOAT", "DOUBLE", "INT64", "STRING"]
)


def on_map(op_type, key, value, entries, **attributes):
    model = make_model([node(op_type, "x", "y", **ML, **attributes)], {}, "y")
    declared = helper.make_map_type_proto(key, helper.make_tensor_type_proto(value, []))
    model.graph.input.append(helper.make_value_info("x", declared))
    return model, {"x": entries}


def run(*arguments, **attributes):
    model, feeds = on_map(*arguments, **attributes)
    assert check_inference(model, feeds)[0].outputs[0].dtype is not None
    return run_plain(model, feeds)[0]


@pytest.mark.parametrize(
    ("keys", "kind", "spelling"),
    [
        ({"classlabels_int64s": [2, 9]}, int, "int64"),
        ({"classlabels_strings": ["a", "b"]}, str, "string"),
    ],
)
@pytest.mark.parametrize("shape", [(2,), (3, 2), (0, 2)])
def test_zip_map_gives_plain_python(keys, kind, spelling, shape):
    model, feeds = single_op("ZipMap", floats(*shape), **ML, **keys)
    [maps] = run_plain(model, feeds)
    assert [maps] == run_onnxruntime(model, feeds)
    assert all(type(k) is kind and type(v) is float for row in maps for k, v in row.items())
    inferred = check_inference(model, feeds)[0].outputs[0].type
    assert str(inferred) == f"seq(map({spelling},tensor(float)))"


def test_zip_map_needs_a_key_for_each_column():
    with pytest.raises(InvalidArgument, match="2 keys, but the input has 3 columns"):
        run_op("ZipMap", floats(1, 3), classlabels_int64s=[1, 2], **ML)


@pytest.mark.parametrize(
    ("value", "entries", "wanted"),
    [
        (INT64, {"a": 2**60 + 1, "c": 8}, np.int64([[2**60 + 1, 8, 0]])),
        (FLOAT, {"b": 1, "unknown": 5}, np.float32([[0, 0, 1]])),
        (DOUBLE, {}, np.zeros((1, 3))),
    ],
)
def test_dict_vectorizer(value, entries, wanted):
    assert_same(
        run("DictVectorizer", STRING, value, entries, string_vocabulary=list("acb")), wanted
    )


def test_dict_vectorizer_with_string_values():
    y = run("DictVectorizer", INT64, STRING, {5: "five"}, int64_vocabulary=[5, 1, 5])
    assert_same(y, np.array([["five", "", "five"]], object))


@pytest.mark.parametrize("cast_to", ["TO_FLOAT", "TO_INT64", "TO_STRING"])
@pytest.mark.parametrize("form", ["DENSE", "SPARSE"])
def test_cast_map_of_floats(cast_to, form):
    arguments = "CastMap", INT64, FLOAT, {3: -1.5, 0: 2.0}
    settings = {"cast_to": cast_to, "map_form": form, "max_map": 5}
    assert_same([run(*arguments, **settings)], run_onnxruntime(*on_map(*arguments, **settings)))


@pytest.mark.parametrize(
    ("cast_to", "wanted"),
    [
        ("TO_FLOAT", np.float32([[2**53, -1.5]])),
        ("TO_INT64", np.int64([[2**53 + 1, -1]])),
        ("TO_STRING", np.array([[str(2**53 + 1), "-1.5"]], object)),
    ],
)
def test_cast_map_of_strings(cast_to, wanted):
    entries = {3: "-1.5", 0: str(2**53 + 1)}
    assert_same(run("CastMap", INT64, STRING, entries, cast_to=cast_to), wanted)


@pytest.mark.parametrize("key", [-1, 2])
def test_a_sparse_key_must_fit(key):
    with pytest.raises(RunError, match=f"key {key} is out of range"):
        run("CastMap", INT64, FLOAT, {key: 1.0}, map_form="SPARSE", max_map=2)


def test_the_keys_must_match_the_vocabulary():
    with pytest.raises(InvalidModel, match=r"must be a map\(string"):
        run("DictVectorizer", INT64, FLOAT, {}, string_vocabulary=["a"])
