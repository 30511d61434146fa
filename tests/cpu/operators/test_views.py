import itertools

import numpy as np
import pytest
from onnx import AttributeProto

from epkit_api.errors import InvalidArgument, RunError
from tests.support.models import floats, single_op
from tests.support.native import assert_native
from tests.support.oracles import assert_same, run_op, run_plain
from tests.support.symbolic import Planned, assert_refused, int64s, parsed


@pytest.mark.parametrize(
    ("op_type", "shape", "operands", "attributes", "wanted"),
    [
        ("Flatten", (), [], {"axis": 0}, (1, 1)),
        ("Flatten", (2, 3), [], {"axis": 2}, (6, 1)),
        ("Flatten", (2, 0, 3), [], {"axis": -1}, (0, 3)),
        ("Squeeze", (1, 0, 1), [], {}, (0,)),
        ("Squeeze", (1, 2, 1), [], {"axes": [-1], "opset": 11}, (1, 2)),
        ("Squeeze", (1, 2), [int64s()], {}, (2,)),
        ("Squeeze", (1,), [int64s(0, -1)], {}, ()),
        ("Unsqueeze", (), [], {"axes": [0], "opset": 9}, (1,)),
        ("Unsqueeze", (2, 3), [int64s(-1, 1)], {}, (2, 1, 3, 1)),
        ("Unsqueeze", (2,), [np.int64(0)], {}, (1, 2)),
        ("Reshape", (1, 1), [int64s()], {}, ()),
        ("Reshape", (2, 3, 4), [int64s(0, -1)], {"opset": 7}, (2, 12)),
        ("Reshape", (0, 4), [int64s(-1, 2)], {}, (0, 2)),
        ("Reshape", (3, 0), [int64s(0, 5)], {"allowzero": 1}, (0, 5)),
    ],
)
def test_elements_keep_their_order(op_type, shape, operands, attributes, wanted):
    x = np.asarray(floats(*shape[::-1])).T
    assert_same(run_op(op_type, x, *operands, **attributes), [x.reshape(wanted)])


def test_shape_clamps_its_bounds():
    x = floats(2, 0, 4)
    assert_same(run_op("Shape", x, start=-9, end=9), [int64s(2, 0, 4)])
    assert_same(run_op("Shape", x, start=2, end=1), [int64s()])
    assert_same(run_op("Size", np.float32(1)), [np.array(1)])


def test_sizes_stay_symbolic():
    text = """(float[b, s, 6] x, int64[2] data) => (heads, rows, flat, wider, any, somewhere)
        <int64[4] split = {0, 0, -1, 2}, int64[2] merge = {-1, 6}, int64[1] one = {1}> {
        heads = Reshape(x, split)
        rows = Reshape(x, merge)
        flat = Flatten(x)
        wider = Unsqueeze(x, one)
        any = Reshape(x, data)
        somewhere = Unsqueeze(x, data) }"""
    wanted = ["b, s, 3, 2", "b*s, 6", "b, 6*s", "b, 1, s, 6", "?, ?", "?, ?, ?, ?, ?"]
    assert Planned(parsed(text)).shapes == wanted


@pytest.mark.parametrize("assuming", [True, False])
def test_a_symbolic_target_may_turn_out_to_be_0_or_minus_1(assuming):
    text = """(float[n, 2] x, float[m] like) => (y) <int64[1] one = {1}, int64[1] two = {2}> {
        m = Shape(like)  rows = Sub(m, one)  target = Concat<axis = 0>(rows, two)
        y = Reshape(x, target) }"""
    planned = Planned(parsed(text), assuming=assuming)
    for n, m in [(3, 4), *itertools.product([0, 3], [0, 1])]:
        assert planned.holds_for(floats(n, 2), floats(m)) == (m > 1 or not assuming)


def test_a_reshape_that_does_not_divide_fails_when_it_is_bound():
    planned = Planned(parsed("(float[n] x) => (y) <int64[2] t = {-1, 3}> { y = Reshape(x, t) }"))
    assert planned.holds_for(floats(6))
    with pytest.raises(InvalidArgument, match=r"\[7\] cannot be reshaped to \[-1, 3\]"):
        planned.holds_for(floats(7))


def test_bad_operands_are_refused():
    x = floats(1, 2, 3)
    assert_refused("axis -4 is out of range", "Flatten", x, axis=-4)
    assert_refused("axis -6 is out of range", "Squeeze", x, int64s(-6))
    assert_refused("axis 1 of the shape .* is not 1", "Squeeze", x, int64s(1))
    assert_refused("one axis twice", "Unsqueeze", x, int64s(4, -1))
    assert_refused("cannot be reshaped", "Reshape", x, int64s(4, 2))
    assert_refused("cannot be reshaped", "Reshape", floats(0, 2), int64s(0, -1))
    assert_refused("negative size", "Reshape", x, int64s(-2, 3))
    assert_refused("no axis of .* to copy", "Reshape", x, int64s(1, 2, 3, 0))
    with pytest.raises(RunError, match="cannot be reshaped"):
        run_op("Reshape", x, int64s(-1, -1))


def test_squeeze_with_an_empty_attribute_drops_every_1():
    x = floats(3, 1, 5, 1)
    model, feeds = single_op("Squeeze", x, opset=11)
    model.graph.node[0].attribute.add(name="axes", type=AttributeProto.INTS)
    assert_native(model, feeds)
    assert_same(run_plain(model, feeds), [x.reshape(3, 5)])
