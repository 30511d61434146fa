import tracemalloc

import ml_dtypes
import numpy as np
import pytest

from epkit_api.errors import InvalidArgument, RunError
from tests.support.models import floats, single_op
from tests.support.oracles import assert_same, run_onnxruntime, run_op, run_plain
from tests.support.symbolic import Planned, assert_refused, int64s, parsed


def indices(size, *shape):
    return np.random.default_rng([size, *shape]).integers(-size, size, shape)


def strings(items):
    return np.array(items, object)


@pytest.mark.parametrize(
    ("op_type", "arrays", "attributes"),
    [
        ("Gather", [floats(4, 5, 3).T, indices(5, 2, 3).astype(np.int32)], {"axis": -2}),
        ("Gather", [floats(4, 5), np.int64(-1)], {"axis": 1}),
        ("Gather", [floats(0, 5), int64s()], {}),
        ("Gather", [strings(["a", "b"]), np.int64(1)], {}),
        ("GatherElements", [floats(4, 5, 3), indices(5, 2, 7, 2)], {"axis": 1}),
        ("GatherND", [floats(2, 3, 4, 4, 2), indices(4, 2, 3, 5, 2)], {"batch_dims": 2}),
        ("GatherND", [floats(3, 4), indices(3, 0, 1)], {}),
        ("GatherND", [strings([["a", "b"]]), int64s(0, -1)], {}),
        ("ScatterND", [floats(3, 4), int64s(-1), floats(4)], {}),
        ("ScatterND", [floats(3, 4).T, indices(3, 0, 2), floats(0)], {}),
        ("Scatter", [floats(3, 4), np.int64([[2, -1]]), floats(1, 2)], {"opset": 9}),
        ("OneHot", [indices(5, 2, 3), np.int64(3), np.float32([-1, 2])], {"axis": 0}),
        ("OneHot", [int64s(1), int64s(3), strings(["off", "on"])], {}),
        ("Compress", [floats(3, 4), np.array([False, True])], {"axis": -1}),
        ("NonZero", [np.float32([[0, -0.0], [np.nan, 2]])], {}),
        ("Unique", [indices(2, 2, 30).astype(np.float32)], {"axis": 1, "sorted": 0, "outputs": 4}),
        ("Unique", [strings([["b", "a"], ["a", "c"], ["b", "a"]])], {"axis": 0, "outputs": 4}),
    ],
)
def test_agrees_with_onnxruntime(op_type, arrays, attributes):
    wanted = run_onnxruntime(*single_op(op_type, *arrays, **attributes))
    assert_same(run_op(op_type, *arrays, **attributes), wanted)


@pytest.mark.parametrize("reduction", ["add", "mul", "max", "min"])
def test_reductions_meet_repeated_indices(reduction):
    for op_type, arrays in [
        ("ScatterElements", [floats(3, 4), indices(3, 9, 2), floats(9, 2)]),
        ("ScatterND", [floats(3, 3, 2), indices(3, 4, 5, 2), floats(4, 5, 2)]),
    ]:
        wanted = run_onnxruntime(*single_op(op_type, *arrays, reduction=reduction))
        assert_same(run_op(op_type, *arrays, reduction=reduction), wanted)


@pytest.mark.parametrize(
    ("dtype", "reduction", "original", "updates", "wanted"),
    [
        (np.float16, "add", 2048, [1, 1, 1, 1], 2052),
        (ml_dtypes.bfloat16, "add", 256, [1, 1], 258),
        (np.bool_, "add", False, [True, True], True),
        (np.float32, "max", 1, [np.nan, 2], np.nan),
        (np.int8, "mean", 127, [127, 126], 126),
        (np.int32, "mean", -1, [0], -1),
        (np.int64, "mean", 2**63 - 1, [2**63 - 1, 2**63 - 4], 2**63 - 2),
        (np.uint64, "mean", 2**64 - 1, [2**64 - 3], 2**64 - 2),
        (np.float64, "mean", 1e308, [1e308], 1e308),
        (np.float64, "mean", 1e308, [1e308, -np.inf], -np.inf),
        (np.float32, "mean", np.inf, [-np.inf], np.nan),
    ],
)
def test_reductions_are_exact(dtype, reduction, original, updates, wanted):
    arrays = np.array([original] * 2, dtype), int64s(*[1] * len(updates)), np.array(updates, dtype)
    got = run_op("ScatterElements", *arrays, reduction=reduction, opset=29)
    assert_same(got, [np.array([original, wanted], dtype)], rtol=0, atol=0)


def test_an_empty_index_addresses_the_whole_tensor():
    x, updates = floats(2), floats(3, 2)
    got = run_op("ScatterND", x, np.empty((3, 0), np.int32), updates, reduction="add", opset=29)
    assert_same(got, [x + updates.sum(0)])


@pytest.mark.parametrize("index", [3, -4, 2**63 - 1, -(2**63)])
@pytest.mark.parametrize(
    "op_type", ["Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND"]
)
def test_an_index_out_of_range_is_named(op_type, index):
    given = int64s(0, index).reshape((2, 1) if op_type.endswith("ND") else 2)
    updates = [floats(2)] if op_type.startswith("Scatter") else []
    with pytest.raises(RunError, match=f"index {index} is out of range for axis 0 of size 3"):
        run_plain(*single_op(op_type, floats(3), given, *updates))


def test_a_constant_index_is_checked_when_the_size_is_bound():
    planned = Planned(parsed("(float[n, m] x) => (y) <int64 i = {-2}> { y = Gather(x, i) }"))
    assert planned.shapes == ["m"]
    assert planned.holds_for(floats(2, 3))
    with pytest.raises(InvalidArgument, match="index -2 is out of range for axis 0 of size 1"):
        planned.holds_for(floats(1, 3))


def test_gather_does_not_copy_a_strided_table():
    model, feeds = single_op("Gather", np.broadcast_to(floats(8), (2**22, 8)), int64s(5))
    run_plain(model, feeds)
    tracemalloc.start()
    try:
        run_plain(model, feeds)
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


def test_sizes_stay_symbolic():
    text = """(float[n, m] x, int64[b, s] ids, int64[k, 1] rows, bool[m] mask)
        => (g, r, h, c, z, u, inverse) <float[2] values = {0, 1}, int64 one = {1}> {
        g = Gather(x, ids)
        r = GatherND(x, rows)
        shape = Shape(x)  depth = Gather(shape, one)
        h = OneHot<axis = 1>(ids, depth, values)
        c = Compress<axis = 1>(x, mask)
        z = NonZero(x)
        u, firsts, inverse = Unique(x) }"""
    wanted = ["b, s, m", "k, m", "b, m, s", "n, ?", "2, ?", "?", "n*m"]
    assert Planned(parsed(text)).shapes == wanted


def test_tensor_scatter_on_the_last_axis():
    arrays = np.zeros((2, 2, 3), np.int32), np.arange(1, 9, dtype=np.int32).reshape(2, 2, 2)
    (y,) = run_op("TensorScatter", *arrays, int64s(0, 5), axis=-1, mode="circular", opset=24)
    assert y.tolist() == [[[1, 2, 0], [3, 4, 0]], [[6, 0, 5], [8, 0, 7]]]
    assert not arrays[0].any()
    with pytest.raises(RunError, match="index 2 is out of range for 2 positions in a cache of"):
        run_op("TensorScatter", *arrays, int64s(0, 2), axis=-1, opset=24)


def test_one_hot_indices():
    def hot(given, **options):
        return run_op("OneHot", given, np.float32(2.5), int64s(0, 1), **options)[0].tolist()

    assert hot(np.float16([1.9, -0.5, -2.5, np.inf])) == [[0, 1], [1, 0], [1, 0], [0, 0]]
    assert hot(np.uint64([2**64 - 1, 1])) == [[0, 0], [0, 1]]
    assert hot(np.int64(1)) == [0, 1]
    assert hot(int64s(-1), opset=11) == hot(int64s(-1), opset=9) == [[0, 1]]


def test_non_zero_of_scalars_and_strings():
    assert [run_op("NonZero", np.float32(x))[0].shape for x in (0, 1)] == [(0, 0), (0, 1)]
    assert run_op("NonZero", strings(["", "0"]))[0].tolist() == [[1]]


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_unique_treats_nans_as_one_value(dtype):
    x = np.array([np.nan, 1, np.nan, -0.0, 0], dtype)
    wanted = (
        np.array([0, 1, np.nan], dtype),
        int64s(3, 1, 0),
        int64s(2, 1, 2, 0, 0),
        int64s(2, 1, 2),
    )
    assert_same(run_op("Unique", x, outputs=4, opset=28), wanted)
    assert_same(run_op("Unique", x[:, None], outputs=4, axis=0, opset=28)[1:], wanted[1:])


@pytest.mark.parametrize(("shape", "wanted"), [((0, 3), (0, 3)), ((3, 0), (1, 0)), ((0,), (0,))])
def test_unique_of_nothing(shape, wanted):
    assert run_op("Unique", floats(*shape), axis=0, outputs=4)[0].shape == wanted


def test_bad_operands_are_refused():
    x = floats(2, 3)
    assert_refused("out of range", "GatherElements", x, indices(2, 1, 4))
    assert_refused("3 elements, but there are 2 axes", "GatherND", x, int64s(0, 0, 0))
    assert_refused("batch sizes", "GatherND", x, indices(3, 1, 1), batch_dims=1)
    assert_refused("updates", "ScatterElements", x, indices(2, 1, 3), floats(1, 1))
    assert_refused("updates", "ScatterND", x, indices(2, 2, 1), floats(1, 3))
    assert_refused("update", "TensorScatter", x, floats(2, 4), axis=1, opset=24)
    assert_refused("at least 0", "OneHot", int64s(1), np.int64(-1), int64s(0, 1))
    assert_refused("values", "OneHot", int64s(1), np.int64(2), int64s(0, 1, 2))
    assert_refused("index 2 is out of range", "Compress", x, np.ones(3, bool), axis=0)
