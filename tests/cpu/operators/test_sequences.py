import numpy as np
import pytest

from epkit_api.errors import InvalidModel, RunError
from tests.support.models import floats, single_op
from tests.support.oracles import assert_same, check_inference, run_onnxruntime, run_op, run_plain
from tests.support.symbolic import Planned, int64s, parsed


def run(text, **feeds):
    check_inference(parsed(text), feeds)
    return run_plain(parsed(text), feeds)


@pytest.mark.parametrize("at", [-2, -1, 0, 1])
def test_positions_count_from_either_end_and_inputs_stay_as_they_are(at):
    text = """(seq(float) s, float[3] x, int64 at) => (item, longer, shorter, popped, length) {
        item = SequenceAt(s, at)
        longer = SequenceInsert(s, x, at)
        shorter = SequenceErase(s, at)
        popped = SequenceErase(s)
        length = SequenceLength(s) }"""
    a, b, x = floats(1), floats(2, 2), floats(3)
    sequence = [a, b]
    wanted = [b, [a, x, b], [a]] if at % 2 else [a, [x, a, b], [b]]
    assert_same(run(text, s=sequence, x=x, at=np.array(at)), [*wanted, [a], np.array(2)])
    assert_same(sequence, [a, b])


@pytest.mark.parametrize(
    ("call", "at"),
    [
        ("SequenceAt(s, at)", 1),
        ("SequenceAt(s, at)", -2),
        ("SequenceErase(s, at)", 1),
        ("SequenceInsert(s, at, at)", 2),
        ("SequenceInsert(s, at, at)", -2),
    ],
)
def test_a_position_out_of_range_is_named(call, at):
    with pytest.raises(RunError, match=f"position {at} is out of range for a sequence of size 1"):
        run(f"(seq(int64) s, int64 at) => (y) {{ y = {call} }}", s=[int64s()], at=np.array(at))


@pytest.mark.parametrize(
    ("call", "words"),
    [("SequenceErase(s)", "out of range"), ("ConcatFromSequence<axis = 0>(s)", "is empty")],
)
def test_an_empty_sequence_has_nothing_to_give(call, words):
    with pytest.raises(RunError, match=words):
        run(f"() => (y) {{ s = SequenceEmpty()  y = {call} }}")


@pytest.mark.parametrize("split", [None, np.int32(2), np.int64(9), int64s(4, 0, 1)])
def test_split_to_sequence(split):
    arrays = floats(2, 5), split
    wanted = run_onnxruntime(*single_op("SplitToSequence", *arrays, axis=-1))
    assert_same(run_op("SplitToSequence", *arrays, axis=-1), wanted)


def test_keepdims_counts_only_without_a_split():
    x = np.array(["a", "b"], object)
    assert_same(run_op("SplitToSequence", x, keepdims=0), [[x[0, ...], x[1, ...]]])
    assert_same(run_op("SplitToSequence", x, np.int64(1), keepdims=0), [[x[:1], x[1:]]])


@pytest.mark.parametrize(("split", "words"), [(np.int64(0), "at least 1"), (int64s(1), "add up")])
def test_bad_splits_are_refused(split, words):
    with pytest.raises(RunError, match=words):
        run_op("SplitToSequence", floats(2), split)


def test_concat_from_sequence():
    text = """(seq(float) s) => (joined, stacked) {
        joined = ConcatFromSequence<axis = -1>(s)
        stacked = ConcatFromSequence<axis = -1, new_axis = 1>(s) }"""
    items = [floats(2, 3), floats(2, 3, seed=1)]
    assert_same(run(text, s=items), [np.hstack(items), np.dstack(items)])


def test_elements_have_a_dtype_and_no_shape():
    text = """(int32[2] x, int64 at) => (s, item, joined, empty, maybe, inside) {
        s = SequenceConstruct(x, x)
        item = SequenceAt(s, at)
        joined = ConcatFromSequence<axis = 0>(s)
        empty = SequenceEmpty<dtype = 9>()
        maybe = Optional(x)
        inside = OptionalGetElement(maybe) }"""
    planned = Planned(parsed(text))
    assert planned.shapes == [None] * 6
    assert [str(value.type) for value in planned.graph.outputs] == [
        "seq(tensor(int32))",
        "tensor(int32)",
        "tensor(int32)",
        "seq(tensor(bool))",
        "optional(tensor(int32))",
        "tensor(int32)",
    ]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("SequenceInsert(s, x)", "is int32, but the sequence holds float32"),
        ("SequenceLength(x)", "must be a sequence"),
        ("Optional()", "an input or a type"),
    ],
)
def test_wrong_types_are_refused(call, words):
    with pytest.raises(InvalidModel, match=words):
        Planned(parsed(f"(seq(float) s, int32[2] x) => (y) {{ y = {call} }}"))


def test_an_empty_optional_differs_from_an_empty_sequence():
    text = """(optional(seq(float)) s) => (has, inside) {
        has = OptionalHasElement(s)
        inside = OptionalGetElement(s) }"""
    assert_same(run(text, s=[]), [np.array(True), []])
    with pytest.raises(RunError, match="the optional is empty"):
        run(text, s=None)
