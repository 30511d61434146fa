import numpy as np
import pytest

from epkit_api.errors import EpkitError, RunError
from tests.support.layers import assert_like_onnxruntime
from tests.support.models import floats, single_op
from tests.support.oracles import assert_same, check_inference, run_op, run_plain

REDUCTIONS = [
    f"Reduce{name}" for name in "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare".split()
]


def result(op_type, *arrays, **options):
    return run_op(op_type, *arrays, **options)[0].tolist()


@pytest.mark.parametrize("op_type", REDUCTIONS)
def test_old_and_new_forms(op_type):
    x = np.abs(floats(2, 3, 4))
    assert_like_onnxruntime(op_type, x, axes=[-1, 0], keepdims=0, opset=11)
    assert_like_onnxruntime(op_type, x, opset=7)
    assert_like_onnxruntime(op_type, x, np.int64([1, -2]), keepdims=0)
    assert_like_onnxruntime(op_type, np.float32(2), keepdims=0)
    assert_like_onnxruntime(op_type, np.int32(x * 3 + 1), axes=[1], opset=11)


def test_no_axes_still_apply_the_rest_of_the_formula():
    x, options = np.float32([-2, 3]), {"noop_with_empty_axes": 1}
    assert result("ReduceSumSquare", x, **options) == [4, 9]
    assert result("ReduceL2", x, np.int64([]), **options) == [2, 3]
    assert result("ReduceMean", np.int32(x), **options) == [-2, 3]


def test_integers_are_exact():
    x = np.int64([[2**63 - 1, 2**63 - 2, 2**63 - 2], [-7, 0, 0], [-7, 1, 0], [7, -1, -1]])
    assert result("ReduceMean", x, np.int64([1]), keepdims=0) == [2**63 - 2, -2, -2, 1]
    assert result("ReduceMean", np.uint64([2**64 - 1, 2**64 - 3])) == [2**64 - 2]
    assert result("ReduceSum", np.int64([2**60, 1])) == [2**60 + 1]
    assert result("ReduceL2", np.int32([3 << 20, 4 << 20])) == [5 << 20]
    assert result("CumSum", np.int64([2**60, 1]), np.int32(0)) == [2**60, 2**60 + 1]


def test_extremes_of_nothing():
    assert result("ReduceMax", np.int64([])) == [-(2**63)]
    assert result("ReduceMin", np.uint64([])) == [2**64 - 1]
    assert result("ReduceMin", np.array([], bool)) == [True]
    assert result("ReduceMax", np.float16([])) == [-np.inf]


def test_long_sums_do_not_drift():
    x = np.full((100_000, 2), 0.1, np.float32)
    assert_same(run_op("ReduceMean", x, np.int64([0])), [x[:1]], 1e-7, 0)
    assert result("CumSum", np.ones(4096, np.float16), np.int64(0))[-1] == 4096


def test_no_overflow_on_the_way():
    assert_same(run_op("ReduceL2", np.float32([3e30, 4e30])), [np.float32([5e30])])
    x = np.float32([[1000, -np.inf], [-np.inf, -np.inf], [np.inf, 1000], [np.nan, np.inf]])
    wanted = np.float32([1000, -np.inf, np.inf, np.nan])
    assert_same(run_op("ReduceLogSumExp", x, np.int64([1]), keepdims=0), [wanted])
    assert_same(run_op("LogCumSumExp", x, axis=1, opset=29)[0][:, 1], wanted)


def test_the_rule_keeps_the_rank_when_only_the_run_tells_the_axis():
    graphs = check_inference(*single_op("ReduceSum", floats(2, 3, 4), np.int64([1]), keepdims=0))
    assert len(graphs[0].outputs[0].shape) == 2
    assert graphs[2].outputs[0].shape == (2, 4)


def test_arg_extremes_of_nothing():
    assert run_op("ArgMax", floats(0, 3), axis=1)[0].shape == (0, 1)
    assert run_op("ArgMax", floats(0, 0), axis=1, keepdims=0)[0].shape == (0,)
    with pytest.raises(RunError, match="no element to choose"):
        run_plain(*single_op("ArgMin", floats(3, 0), axis=1))


@pytest.mark.parametrize("exclusive", [0, 1])
@pytest.mark.parametrize("reverse", [0, 1])
@pytest.mark.parametrize("length", [0, 1, 4])
def test_cumulative_sums(exclusive, reverse, length):
    x = floats(2, length, 3)
    assert_like_onnxruntime("CumSum", x, np.int64([-2]), exclusive=exclusive, reverse=reverse)


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("k", [0, 1, 7, 40])
def test_top_k_prefers_the_earlier_of_equals(dtype, largest, k):
    x = np.rint(floats(2, 40, 3) * 2).astype(dtype)
    assert_like_onnxruntime("TopK", x, np.int64([k]), axis=1, largest=largest, outputs=2)


def test_top_k_of_extreme_values():
    def order(x, **attributes):
        return run_op("TopK", x, np.int64([len(x)]), outputs=2, **attributes)[1].tolist()

    assert order(np.int64([-(2**63), 2**63 - 1, 2**63 - 2])) == [1, 2, 0]
    assert order(np.uint8([0, 255, 1])) == [1, 2, 0]
    assert order(np.float16([-0.0, -np.nan, np.inf, 0, -np.inf])) == [1, 2, 0, 3, 4]
    assert order(np.float64([np.nan, 1, -1]), largest=0) == [2, 1, 0]


def test_top_k_takes_an_attribute_before_opset_10():
    assert_like_onnxruntime("TopK", floats(2, 5), k=2, opset=9, outputs=2)
    graphs = check_inference(*single_op("TopK", floats(2, 5), k=2, opset=9, outputs=2))
    assert [value.shape for value in graphs[0].outputs] == [(2, 2)] * 2


@pytest.mark.parametrize(
    ("op_type", "arrays", "options", "words"),
    [
        ("ReduceSum", [floats(2), np.int64([1])], {}, "axis 1 is out of range"),
        ("ReduceMax", [floats(2)], {"axes": [-2], "opset": 11}, "axis -2 is out of range"),
        ("ArgMax", [floats(0, 2)], {}, "no element to choose"),
        ("CumSum", [floats(2), np.int64(1)], {}, "axis 1 is out of"),
        ("CumSum", [floats(2), np.int64([0, 0])], {}, "must have one element"),
        ("TopK", [floats(2), np.int64([3])], {"outputs": 2}, "from 0 to 2, but is 3"),
        ("TopK", [floats(2)], {"k": -1, "opset": 9, "outputs": 2}, "from 0 to 2, but is -1"),
    ],
)
def test_refusals(op_type, arrays, options, words):
    with pytest.raises(EpkitError, match=words):
        run_op(op_type, *arrays, **options)
