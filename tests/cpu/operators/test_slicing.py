"""Slice and Pad: their values, and the symbolic ranges that lowering relies on."""

import itertools

import numpy as np
import pytest

from epkit_api.dims import Facts, as_symbol, evaluate, symbol
from epkit_api.errors import InvalidArgument
from epkit_api.graph import Node, TensorType, Value
from epkit_api.ops import Site
from epkit_api.ops.semantics.slicing import pad_amounts, slice_ranges
from tests.support.models import floats, single_op
from tests.support.oracles import assert_same, run_onnxruntime, run_op, run_plain
from tests.support.symbolic import Planned, assert_refused, int64s, parsed

LOWEST, HIGHEST = -(2**63), 2**63 - 1
N, M = symbol("n"), symbol("m")


def site_of(op_type, shape, *operands, assuming=True, **attributes):
    """A node whose operands are lists of dimensions."""
    inputs = [Value("x", TensorType(np.dtype(np.float32), shape))] + [
        dims and Value("dims", TensorType(np.dtype(np.int64), (len(dims),)), contents=tuple(dims))
        for dims in operands
    ]
    facts = Facts(N.symbols | M.symbols, assuming=assuming)
    return Site(Node(op_type, tuple(inputs), (Value("y"),), attributes), facts)


def specified_positions(size, start, end, step):
    start, end = (index + size if index < 0 else index for index in (start, end))
    last = size if step > 0 else size - 1
    return list(range(min(max(start, 0), last), min(max(end, 0 if step > 0 else -1), last), step))


@pytest.mark.parametrize("step", [1, 3, -1, -2, HIGHEST, LOWEST])
@pytest.mark.parametrize("assuming", [True, False])
def test_symbolic_ranges_are_exact_wherever_their_assumptions_hold(step, assuming):
    indices = [0, 2, -1, -3, 2**31 - 1, -(2**31), HIGHEST, LOWEST, M, -M, 1 - M, N - M, M - 2]
    accepted = 0
    for start, end in itertools.product(indices, repeat=2):
        site = site_of("Slice", (N,), [start], [end], [0], [step], assuming=assuming)
        (kept,) = slice_ranges(site)
        for n, m in itertools.product([0, 1, 2, 5], [0, 1, 3, 7]):
            sizes = {as_symbol(N): n, as_symbol(M): m}
            if site.facts.check(sizes):
                accepted += 1
                first, length = evaluate(kept.start, sizes), evaluate(kept.length, sizes)
                wanted = specified_positions(n, evaluate(start, sizes), evaluate(end, sizes), step)
                assert length >= 0
                assert [first + i * kept.step for i in range(length)] == wanted, (start, end, sizes)
    assert accepted > 300 if assuming else accepted == 16 * len(indices) ** 2


@pytest.mark.parametrize(
    ("size", "start", "end", "step", "wanted"),
    [
        (512, 0, M, 1, (0, 1, M)),
        (1024, N, N + M, 1, (N, 1, M)),
        (N, 1, HIGHEST, 1, (1, 1, N - 1)),
        (N, 0, -1, 1, (0, 1, N - 1)),
        (N, -1, 2**31 - 1, 1, (N - 1, 1, 1)),
        (N, 0, 10**9, 1, (0, 1, N)),
        (N + M, -M, HIGHEST, 1, (N, 1, M)),
        (2 * N, 1, HIGHEST, 2, (1, 2, N)),
        (N, -1, LOWEST, -1, (N - 1, -1, N)),
        (N, -1, LOWEST + 1, -1, (N - 1, -1, N)),
        (N * M, 0, HIGHEST, 1, (0, 1, N * M)),
    ],
)
def test_common_slices_have_plain_ranges(size, start, end, step, wanted):
    site = site_of("Slice", (3, size), [start], [end], [-1], [step])
    assert slice_ranges(site) == [(0, 1, 3), wanted]


def test_slice_values_follow_the_specified_clamping():
    indices = [0, 2, 9, -1, -9, HIGHEST, LOWEST]
    for size, start, end, step in itertools.product([0, 4], indices, indices, [2, -1, LOWEST]):
        operands = [int64s(number) for number in (start, end, 0, step)]
        (y,) = run_plain(*single_op("Slice", np.arange(size), *operands))
        assert y.tolist() == specified_positions(size, start, end, step)


def test_slice_with_attributes_and_with_int32():
    x = floats(3, 4)
    assert_same(run_op("Slice", x, starts=[1], ends=[-1], axes=[1], opset=9), [x[:, 1:-1]])
    assert_same(run_op("Slice", x, starts=[1], ends=[9], opset=9), [x[1:]])
    assert_same(run_op("Slice", x, np.int32([1, 0]), np.int32([2, 2**31 - 1])), [x[1:2]])


def test_amounts_from_data_leave_the_other_axes_known():
    text = """(float[n, m] x, int64[1] a, int64[2] p) => (y, z) <int64[1] axes = {1}> {
        y = Slice(x, a, a, axes)
        z = Pad(x, p, , axes) }"""
    assert Planned(parsed(text)).shapes == ["n, ?", "n, ?"]


def test_symbolic_pads():
    site = site_of("Pad", (N, 3), [1, M - N], None, [0], mode="constant")
    assert pad_amounts(site) == [(1, M - N), (0, 0)]
    text = """(float[n] x, float[m] like) => (y) <int64[1] zero = {0}> {
        have = Shape(x)  want = Shape(like)  more = Sub(want, have)
        pads = Concat<axis = 0>(zero, more)
        y = Pad<mode = "edge">(x, pads) }"""
    planned = Planned(parsed(text))
    assert planned.shapes == ["m"]
    assert all(planned.holds_for(floats(n), floats(m)) for n, m in [(2, 5), (5, 2), (3, 0), (0, 0)])
    with pytest.raises(InvalidArgument, match="nothing to repeat"):
        planned.holds_for(floats(0), floats(1))


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
@pytest.mark.parametrize("pads", [(1, 2, 2, 1), (-1, 2, 1, -2), (0, -1, -1, -1)])
def test_pad_modes_crop_first(mode, pads):
    model, feeds = single_op("Pad", floats(4, 5), int64s(*pads), mode=mode)
    assert_same(run_op("Pad", *feeds.values(), mode=mode), run_onnxruntime(model, feeds))


@pytest.mark.parametrize(
    ("mode", "pads", "wanted"),
    [
        ("constant", (-4, 3), [0, 0]),
        ("constant", (2, -4), [0]),
        ("constant", (-1, -2), []),
        ("reflect", (0, 5), [1, 2, 3, 2, 1, 2, 3, 2]),
        ("reflect", (-2, 2), [3, 3, 3]),
        ("wrap", (4, 0), [3, 1, 2, 3, 1, 2, 3]),
    ],
)
def test_pads_longer_than_the_axis(mode, pads, wanted):
    assert run_op("Pad", int64s(1, 2, 3), int64s(*pads), mode=mode)[0].tolist() == wanted


def test_pad_fillings():
    assert run_op("Pad", np.array(["a"], object), int64s(1, 0))[0].tolist() == ["", "a"]
    assert run_op("Pad", int64s(), int64s(1, 0), int64s(HIGHEST))[0].tolist() == [HIGHEST]
    old = run_op("Pad", np.float64([1]), pads=[0, 1], value=1.5, opset=10)
    assert_same(old, [np.float64([1, 1.5])])
    assert_same(run_op("Pad", np.float32(2), int64s()), [np.array(2, np.float32)])


@pytest.mark.parametrize(
    ("op_type", "operands", "attributes", "words"),
    [
        ("Slice", [(0,), (1,), (0,), (0,)], {}, "must not be 0"),
        ("Slice", [(0,), (1, 1)], {}, "equally many"),
        ("Slice", [(0, 0), (1, 1), (1, -1)], {}, "one axis twice"),
        ("Slice", [(0,), (1,), (2,)], {}, "axis 2 is out of range"),
        ("Pad", [(1, 1)], {}, "expected 4 pads"),
        ("Pad", [(-2, 0, -1, 0)], {}, "remove more than"),
        ("Pad", [(-2, 0, 1, 0)], {"mode": "edge"}, "nothing to repeat"),
    ],
)
def test_rule_and_kernel_refuse_alike(op_type, operands, attributes, words):
    arrays = [floats(2, 3), *[int64s(*numbers) for numbers in operands]]
    assert_refused(words, op_type, *arrays, **attributes)
