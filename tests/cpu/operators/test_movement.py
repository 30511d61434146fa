import ml_dtypes
import numpy as np
import pytest

from epkit_api.errors import InvalidArgument, InvalidModel, RunError
from tests.support.models import floats, single_op
from tests.support.oracles import assert_same, run_op, run_plain
from tests.support.symbolic import Planned, assert_refused, int64s, parsed, with_constants


def test_sizes_stay_symbolic():
    text = """(float[b, s, 8] x, float[b, p, 8] past, float[1, 1, 1] one) => (c, t, e, r, h, k) {
        c = Concat<axis = 1>(past, x)
        t = Transpose<perm = [2, 0, 1]>(x)
        shape = Shape(x)
        e = Expand(one, shape)
        r = Tile(x, shape)
        h, k = Split<axis = 2, num_outputs = 2>(x) }"""
    planned = Planned(parsed(text))
    wanted = ["b, p + s, 8", "8, b, s", "b, s, 8", "b*b, s*s, 64", "b, s, 4", "b, s, 4"]
    assert planned.shapes == wanted
    assert not planned.facts.has_assumptions
    assert planned.holds_for(floats(2, 0, 8), floats(2, 3, 8), floats(1, 1, 1))


def test_shape_arithmetic_through_movers_leaves_no_node():
    text = """(float[b, s, 6] x) => (y)
        <int64[1] zero = {0}, int64[1] two = {2}, int64[2] heads = {2, 3}, int64[2] swap = {1, 0}> {
        shape = Shape(x)  front = Slice(shape, zero, two)  swapped = Gather(front, swap)
        target = Concat<axis = 0>(swapped, heads)
        y = Reshape(x, target) }"""
    planned = Planned(parsed(text))
    assert planned.shapes == ["s, b, 2, 3"]
    assert [node.op_type for node in planned.graph.nodes] == ["Reshape"]


@pytest.mark.parametrize("assuming", [True, False])
def test_expand_between_two_symbols(assuming):
    text = "(float[n] x, float[m] like) => (y) { shape = Shape(like)  y = Expand(x, shape) }"
    planned = Planned(parsed(text), assuming=assuming)
    for n, m in [(3, 3), (1, 4), (4, 1), (1, 0), (0, 1)]:
        assert planned.holds_for(floats(n), floats(m)) == (n == m or not assuming)


def test_expand_to_data_keeps_the_sizes_that_cannot_stretch():
    text = "(float[n, 3, 1] x, int64[2] a, int64[4] b) => (y, z) { y=Expand(x, a) z=Expand(x, b) }"
    assert Planned(parsed(text)).shapes == ["n, 3, ?", "?, ?, 3, ?"]


def test_uneven_split_of_a_symbol():
    text = "(float[n] x) => (a, b, c) { a, b, c = Split<num_outputs = 3>(x) }"
    assert not Planned(parsed(text)).holds_for(floats(7))
    general = Planned(parsed(text), assuming=False)
    assert all(general.holds_for(floats(n)) for n in (0, 2, 3, 4, 5, 7))
    with pytest.raises(InvalidArgument, match="size of 1 cannot be split into 3"):
        general.holds_for(floats(1))


def test_split_with_its_old_attribute():
    x = floats(2, 5)
    assert_same(run_op("Split", x, outputs=2, split=[5, 0], axis=-1, opset=11), [x, x[:, :0]])


def test_an_empty_split_means_equal_parts():
    x = floats(4, 2)
    assert_same(run_op("Split", x, int64s(), outputs=2, opset=13), [x[:2], x[2:]])


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_space_to_depth_undoes_depth_to_space(mode):
    x = floats(2, 18, 2, 3)
    (spread,) = run_op("DepthToSpace", x, blocksize=3, mode=mode)
    assert_same(run_op("SpaceToDepth", spread, blocksize=3, mode=mode, opset=28), [x])


def test_old_depth_to_space_has_no_mode():
    (y,) = run_op("DepthToSpace", np.arange(8).reshape(1, 8, 1, 1), blocksize=2, opset=9)
    assert y.tolist() == [[[[0, 2], [4, 6]], [[1, 3], [5, 7]]]]


@pytest.mark.parametrize("dtype", [np.bool_, np.uint64, ml_dtypes.bfloat16, np.complex64, object])
def test_every_kind_of_element_moves(dtype):
    a, b, blank = ("a", "b", "") if dtype is object else (1, 2, 0)

    def check(op_type, x, *operands, wanted, **attributes):
        got = run_op(op_type, np.array(x, dtype), *operands, **attributes)
        assert_same(got, [np.array(wanted, dtype)])

    check("Transpose", a, wanted=a)
    check("Expand", a, int64s(), wanted=a)
    check("Expand", a, int64s(2), wanted=[a, a])
    check("Tile", a, int64s(), wanted=a)
    check("Tile", [a, b], int64s(0), wanted=[])
    check("Trilu", [[a, b], [b, a]], upper=0, wanted=[[a, blank], [b, a]])
    check("CenterCropPad", [[a], [b]], int64s(1, 4), wanted=[[blank, a, blank, blank]])
    check("ReverseSequence", [[a, a], [b, b]], int64s(0, 2), wanted=[[a, b], [b, a]])


def test_trilu_clears_nans_and_takes_any_diagonal():
    x = np.full((2, 2), np.nan, np.float32)
    assert not run_op("Trilu", x, np.int64(2**63 - 1))[0].any()
    assert np.isnan(run_op("Trilu", x, np.int64(-(2**63)))[0]).all()


def test_bad_operands_are_refused():
    x = floats(2, 5)
    assert_refused("must add up to 5", "Split", x, int64s(2, 2), axis=1, outputs=2)
    assert_refused("must not be negative", "Split", x, int64s(6, -1), axis=1, outputs=2)
    assert_refused("does not fit its 3 outputs", "Split", x, int64s(1, 1), outputs=3)
    assert_refused("cannot be split into 2", "Split", x, axis=1, outputs=2, opset=13)
    assert_refused("cannot be split into 4", "Split", x, axis=1, outputs=4, num_outputs=4)
    assert_refused("do not broadcast", "Expand", x, int64s(3, 1))
    assert_refused("must not be negative", "Expand", x, int64s(-1, 5))
    assert_refused("do not fit", "Tile", x, int64s(2))
    assert_refused("a size for each", "CenterCropPad", x, int64s(2))
    with pytest.raises(RunError, match="length 3 is out of range for 2"):
        run_plain(*single_op("ReverseSequence", x, int64s(0, 1, 2, 3, 0)))


@pytest.mark.parametrize(
    ("op_type", "arrays", "attributes", "words"),
    [
        ("Transpose", [floats(2, 3)], {"perm": [0, 0]}, "one axis twice"),
        ("Transpose", [floats(2, 3)], {"perm": [0]}, "does not fit"),
        ("Concat", [floats(2, 3), floats(2, 4)], {"axis": 0}, "axis 1 must agree, but are 3 and 4"),
        ("Concat", [floats(2, 3), floats(2)], {"axis": 0}, "must have rank 2"),
        ("DepthToSpace", [floats(1, 6, 1, 1)], {"blocksize": 2}, "6 is not a multiple of 4"),
        ("SpaceToDepth", [floats(1, 1, 2, 3)], {"blocksize": 2}, "width 3 is not a multiple"),
        ("SpaceToDepth", [floats(1, 1, 2, 2)], {"blocksize": 0}, "must be positive"),
        ("Trilu", [floats(3)], {}, "rank 2 or more"),
        ("ReverseSequence", [floats(2, 3), int64s(1, 1)], {}, "batch size"),
    ],
)
def test_bad_shapes_are_refused(op_type, arrays, attributes, words):
    with pytest.raises(InvalidModel, match=words):
        Planned(with_constants(op_type, *arrays, **attributes))
