"""The operators that select, scale and look up features, of numbers and of strings."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import epkit
from tests.support.forests import ML
from tests.support.models import floats, make_model, node
from tests.support.native import assert_native, cpu_session, run_with_steps
from tests.support.oracles import assert_same, run_plain

WORDS = ["a", "", "é", "東京", "a\0b and so on"]
STRINGS = {"x": (object, ["n", 3])}


def check(nodes, choices, dtype, outputs="y", constants=None, width=3, steps=None):
    pool = np.array(choices, dtype)
    feeds = [{"x": np.random.default_rng(n).choice(pool, (n, width))} for n in (1, 0, 300)]
    inputs = {"x": (dtype, ["n", width])}
    model = make_model(nodes, inputs, outputs, constants, domains={"ai.onnx.ml": 4})
    assert_native(model, *feeds, steps=steps)


@pytest.mark.parametrize("norm", ["MAX", "L1", "L2"])
@pytest.mark.parametrize("width", [1, 2, 3, 4, 37])
def test_norms_of_any_size(norm, width):
    for choices in ([0, 0, 1, -2, 1e30, np.nan, np.inf], [0, -1e-30, 3e-30], [-1, -3, 0.5]):
        check([node("Normalizer", "x", "y", norm=norm, **ML)], choices, np.float32, width=width)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, np.int32])
def test_features_of_every_type(dtype):
    is_real = np.dtype(dtype).kind == "f"
    imputed = {"imputed_value_int64s": [7, 8, 9], "replaced_value_int64": -1}
    if is_real:
        imputed = {"imputed_value_floats": [7.0, 8.0, 9.0], "replaced_value_float": np.nan}
    nodes = [
        node("Imputer", "x", "whole", **imputed, **ML),
        node("Binarizer", "x", "flags", threshold=-0.5, **ML),
        node("Scaler", "whole", "scaled", offset=[2.0**24, 1.0, 2.0], scale=[0.5], **ML),
        node("OneHotEncoder", "x", "marks", cats_int64s=[2, -1, 0, 2], **ML),
        node("FeatureVectorizer", "flags whole", "y", inputdimensions=[3, 3], **ML),
    ]
    check(
        nodes, [-1, 0, 2, 2**24 + 1, *[np.nan, -0.0, 2.5, 1e30] * is_real], dtype, "y marks scaled"
    )


@pytest.mark.parametrize("source", [np.float32, np.float64, np.int64, np.int32, object])
@pytest.mark.parametrize("target", [np.float32, np.int64, object])
def test_a_label_encoder_between_any_types(source, target):
    def some(dtype):
        numbers = [0, 1, -5, 1, np.nan if np.dtype(dtype).kind == "f" else 2**31 - 1, 2, -0.0, 9]
        return np.array(
            [*WORDS[:3], "", *WORDS[3:], "A", "b"] if dtype is object else numbers, dtype
        )

    tables = {"keys": some(source)[:5], "values": some(target)[1:6], "default": some(target)[7:]}
    tensors = {f"{name}_tensor": numpy_helper.from_array(t) for name, t in tables.items()}
    check([node("LabelEncoder", "x", "y", **tensors, **ML)], some(source), source)


def test_many_keys_that_crowd_one_another():
    keys = [*np.random.default_rng(0).integers(-(2**63), 2**63, 3000).tolist(), *range(500)]
    only = node("LabelEncoder", "x", "y", keys_int64s=keys, values_int64s=range(3500), **ML)
    check([only], [*keys, *range(500, 900)], np.int64, width=9, steps=["translate"])


@pytest.mark.parametrize("indices", [[1], [1, 2], [2, 0, 2], [-1, 0], [-3]])
def test_chosen_features(indices):
    only = node("ArrayFeatureExtractor", "x at", "y", **ML)
    check([only], floats(9), np.float32, constants={"at": np.array(indices)})


@pytest.mark.parametrize("index", [-4, 3])
def test_a_feature_that_is_not_there(index):
    only = node("ArrayFeatureExtractor", "table x", "y", **ML)
    session = cpu_session(make_model([only], {"x": (np.int64, [2])}, "y", {"table": floats(3)}))
    with pytest.raises(epkit.RunError, match=f"index {index} is out of range"):
        session.run(None, {"x": np.array([0, index])})


def test_strings_travel_as_codes():
    nodes = [
        node("Equal", "x blank", "is_blank"),
        node("Where", "is_blank filler x", "filled"),
        node("Concat", "filled x", "both", axis=1),
        node("ArrayFeatureExtractor", "both at", "chosen", **ML),
        node("OneHotEncoder", "chosen", "y", cats_strings=["missing", *WORDS], **ML),
        node("CategoryMapper", "x", "n", cats_strings=WORDS[:2], cats_int64s=[1, 0], **ML),
        node("Gather", "names n", "named"),
        node("Transpose", "named", "z"),
    ]
    strings = {"blank": "", "filler": "missing", "names": ["un", "deux", "é"]}
    constants = {name: np.array(texts, object) for name, texts in strings.items()}
    check(
        nodes,
        [*WORDS, "stranger", "a\0b and so of", "\udc80"],
        object,
        "y z",
        constants | {"at": np.array([5, 0, 2])},
    )


def test_strings_that_are_not_known_beforehand_come_out_as_they_went_in():
    nodes = [
        node("Transpose", "x", "t"),
        node("Transpose", "t", "same"),
        node("Gather", "x first", "row"),
        node("Equal", "x row", "alike"),
        node("OneHotEncoder", "t", "y", cats_strings=WORDS, **ML),
    ]
    model = make_model(nodes, STRINGS, "t alike y", {"first": np.array([0])})
    feeds = {"x": np.array([["p", "q", "a"], ["q", "q", "é"]], object)}
    outputs, steps = run_with_steps(cpu_session(model), feeds)
    assert "mark_categories" in steps
    assert_same(outputs, run_plain(model, feeds))


def test_a_scalar_string():
    only = node("LabelEncoder", "x", "y", keys_strings=["a"], values_strings=["b"], **ML)
    session = cpu_session(make_model([only], {"x": (object, [])}, "y"))
    assert_same(session.run(None, {"x": np.array("a", object)}), [np.array("b", object)])


@pytest.mark.parametrize(
    ("categories", "stranger"), [({"cats_strings": WORDS}, "Zürich"), ({"cats_int64s": [4]}, -7)]
)
def test_an_unknown_category_is_named(categories, stranger):
    (known,), dtype = categories.values(), object if stranger == "Zürich" else np.int64
    nodes = [
        node("Transpose", "x", "t"),
        node("OneHotEncoder", "t", "y", zeros=0, **categories, **ML),
    ]
    session = cpu_session(make_model(nodes, {"x": (dtype, ["n", 3])}, "y"))
    for _ in range(2):
        with pytest.raises(epkit.RunError, match=f"{stranger!r} is not one of its categories"):
            session.run(None, {"x": np.array([[known[0], stranger, known[0]]], dtype)})
    _, steps = run_with_steps(session, {"x": np.array([[known[0]] * 3], dtype)})
    assert "mark_categories" in steps


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_a_map_becomes_a_row(dtype):
    words = [f"w{number}" for number in range(20)]
    only = node("DictVectorizer", "x", "y", string_vocabulary=words, **ML)
    model = make_model([only], STRINGS, "y")
    element = helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), [])
    model.graph.input[0].type.CopyFrom(helper.make_map_type_proto(TensorProto.STRING, element))
    maps = [
        {},
        {"w7": 3, "other": 1},
        dict(zip(words[::-1], range(2**24, 2**24 + 20), strict=True)),
    ]
    assert_native(model, *[{"x": entries} for entries in maps], steps=["python vectorize_map"])
