import math

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from epkit_api.graph import MAX_RANK, dtype_from_onnx
from epkit_api.toolkit.protos import tensor_proto
from tests.core.loading.builders import assert_refused, first_constant, holding, load, sparse
from tests.support.lacking import needs_opset
from tests.support.models import floats, make_model, node
from tests.support.oracles import assert_same

NUMERIC = sorted(set(TensorProto.DataType.keys()) - {"UNDEFINED", "STRING"})


@pytest.mark.parametrize("shape", [(), (0, 3), (3, 3), (2, 5), (17_001,)], ids=str)
@pytest.mark.parametrize("name", NUMERIC)
def test_every_element_type_in_both_encodings(name, shape):
    number = TensorProto.DataType.Value(name)
    dtype = dtype_from_onnx(number)
    numbers = np.random.default_rng(0).integers(-4, 5, math.prod(shape))
    wanted = (abs(numbers) + 1 if name == "FLOAT8E8M0" else numbers).astype(dtype).reshape(shape)
    if number >= TensorProto.BFLOAT16:
        needs_opset(24)  # since when onnx's helpers take the types of ml_dtypes
    typed = helper.make_tensor("w", number, shape, wanted.ravel())
    assert tensor_proto(wanted, "w") == numpy_helper.from_array(wanted, "w")
    for tensor in (numpy_helper.from_array(wanted, "w"), typed):
        got = first_constant(load(holding(tensor))).read()
        assert (got.dtype, got.shape, got.flags.aligned) == (dtype, shape, True)
        np.testing.assert_array_equal(got.astype(complex), wanted.astype(complex))


def test_large_float_data_stays_where_it_lies():
    array = floats(3, 700)
    tensor = helper.make_tensor("w", TensorProto.FLOAT, [3, 700], array)
    constant = first_constant(load(holding(tensor)))
    assert constant.recipe is not None
    np.testing.assert_array_equal(constant.read(), array)


def test_large_float_data_yields_to_raw_data_and_must_fit():
    both = numpy_helper.from_array(floats(2), "w")
    both.float_data.extend(floats(2000))
    np.testing.assert_array_equal(first_constant(load(holding(both))).read(), floats(2))
    both.ClearField("raw_data")
    assert_refused(holding(both), "needs 8")


def test_true_is_always_one():
    tensor = TensorProto(name="w", data_type=TensorProto.BOOL, dims=[3], raw_data=b"\0\1\xff")
    assert first_constant(load(holding(tensor))).read().tobytes() == b"\0\1\1"


def test_strings_lose_nothing():
    data = ["é".encode(), b"a\0", b"\xff", b""]
    tensor = TensorProto(name="w", data_type=TensorProto.STRING, dims=[2, 2], string_data=data)
    got = first_constant(load(holding(tensor))).read()
    assert (got.dtype, got.tolist()) == (object, [["é", "a\0"], ["\udcff", ""]])


def test_equal_bytes_of_another_type_or_shape_are_another_constant():
    arrays = [np.zeros(2, np.float32), np.zeros(2, np.int32), np.zeros((1, 2), np.int32)]
    tensors = [numpy_helper.from_array(array, f"w{i}") for i, array in enumerate(arrays)]
    assert_same([v.constant.read() for v in load(holding(*tensors)).graph.outputs], arrays)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"dims": [4], "raw_data": bytes(6)}, "6 bytes, but float32.4. needs 16"),
        ({"dims": [4], "raw_data": bytes(9000)}, "9000 bytes"),
        ({"dims": [4], "float_data": [1]}, "1 entries"),
        ({"dims": [2**40]}, "0 entries"),
        ({"dims": [-1, -1], "float_data": [1]}, "negative"),
        ({"dims": [0, 2**62, 2**62]}, "too large"),
        ({"dims": [1] * (MAX_RANK + 1), "float_data": [1]}, "rank"),
        ({"data_type": 999}, "not an ONNX element type"),
        ({"data_type": TensorProto.STRING, "raw_data": bytes(8)}, "string_data"),
    ],
)
def test_broken_tensors(fields, words):
    tensor = TensorProto(**{"name": "bias", "data_type": TensorProto.FLOAT, **fields})
    assert_refused(holding(tensor), f"'bias'.*{words}")


def test_a_repeated_initializer_must_be_the_same():
    first, other = (numpy_helper.from_array(floats(2000, seed=seed), "w") for seed in (0, 1))
    assert_same(first_constant(load(holding(first, first))).read(), floats(2000))
    assert_refused(holding(first, other), "two initializers are named 'w'")


@pytest.mark.parametrize(
    ("attribute", "wanted"),
    [
        ({"value": numpy_helper.from_array(floats(2))}, floats(2)),
        ({"value_float": 0.5}, np.array(0.5, np.float32)),
        ({"value_floats": [0.5, 1.0]}, np.array([0.5, 1], np.float32)),
        ({"value_int": 2**62}, np.array(2**62)),
        ({"value_ints": [1, -2]}, np.array([1, -2])),
        ({"value_string": "é"}, np.array("é", object)),
        ({"value_strings": ["a", "b"]}, np.array(["a", "b"], object)),
        ({"sparse_value": sparse("", np.array([7]), [2], [2, 2])}, np.array([[0, 0], [7, 0]])),
        ({"sparse_value": sparse("", np.array([7]), [[0, 1]], [2, 2])}, np.array([[0, 7], [0, 0]])),
        ({"sparse_value": sparse("", np.array(["a"]), [1], [2])}, np.array(["", "a"], object)),
    ],
)
def test_constant_nodes_become_values(attribute, wanted):
    loaded = load(make_model([node("Constant", "", "c", name="k", **attribute)], {}, "c"))
    assert (loaded.graph.nodes, loaded.constant_nodes) == ((), ("k",))
    assert_same(first_constant(loaded).read(), wanted)


@pytest.mark.parametrize(
    ("attributes", "words"),
    [
        ({}, "one value attribute"),
        ({"value_int": 1, "value_float": 1.0}, "one value attribute"),
        ({"value": 1}, "wrong type"),
        ({"value_int": 0.5}, "wrong type"),
        ({"value_ints": 1}, "wrong type"),
        ({"sparse_value": sparse("", floats(1), [4], [2, 2])}, "out of range"),
        ({"sparse_value": sparse("", floats(1), [[0, 2]], [2, 2])}, "out of range"),
        ({"sparse_value": sparse("", floats(1), [-1], [2])}, "out of range"),
        ({"sparse_value": sparse("", floats(2), [1, 1], [2])}, "twice"),
        ({"sparse_value": sparse("", floats(2), [1], [2])}, "its indices are"),
        ({"sparse_value": sparse("", floats(1), [0], [2**20, 2**20])}, "too large"),
    ],
)
def test_broken_constant_nodes(attributes, words):
    assert_refused(make_model([node("Constant", "", "c", **attributes)], {}, "c"), words)


def test_a_large_sparse_initializer_stays_lazy():
    model = make_model([], {}, "w")
    model.graph.sparse_initializer.append(sparse("w", floats(1), [5], [2**16, 2**15]))
    constant = first_constant(load(model))
    assert (constant.shape, constant.cost) == ((2**16, 2**15), 1)
