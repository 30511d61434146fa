import numpy as np
import pytest

import epkit
from epkit_api.errors import InvalidModel, RunError
from epkit_cpu import reference
from epkit_cpu.lowering.emitter import CpuEmitter
from tests.support.models import floats, parse_model
from tests.support.oracles import assert_same, check_inference, run_plain
from tests.support.symbolic import Planned, int64s, parsed


def run(text, opset=21, **feeds):
    """The outputs with typed bodies, which must be alike however much inference was told."""
    feeds = {k: v if v is None or isinstance(v, list) else np.asarray(v) for k, v in feeds.items()}
    first, *others = [
        reference.interpret(graph, [feeds[value.name] for value in graph.inputs])
        for graph in check_inference(parsed(text, opset), feeds)
    ]
    for other in others:
        assert_same(other, first)
    return first


NESTED_IF = """(float[n] x, bool outer, bool inner) => (y) <float[1] w = {10}> {
    same = Identity(x)
    y = If(outer) <
        then_branch = a () => (t) {
            t = If(inner) <
                then_branch = b () => (u) { u = Add(same, w) },
                else_branch = c () => (u) { u = Mul(same, w) }> },
        else_branch = d () => (t) { t = Identity(x) }> }"""


@pytest.mark.parametrize(("outer", "inner", "wanted"), [(1, 1, 12), (1, 0, 20), (0, 1, 2)])
def test_outer_values_reach_two_levels_down(outer, inner, wanted):
    got = run(NESTED_IF, x=np.float32([2]), outer=bool(outer), inner=bool(inner))
    assert_same(got, [np.float32([wanted])])


def test_if_keeps_what_its_branches_agree_on():
    assert Planned(parsed(NESTED_IF)).shapes == ["n"]
    text = """(float[n, 2] x, bool c) => (sizes, ranks) {
        sizes, ranks = If(c) <
            then_branch = a () => (p, q) { p = Concat<axis = 1>(x, x)  q = Size(x) },
            else_branch = b () => (p, q) { p = Identity(x)  q = Shape(x) }> }"""
    assert Planned(parsed(text)).shapes == ["n, ?", None]


def test_a_fault_counts_only_in_the_branch_that_runs():
    text = """(float[3] x, bool c) => (y) <int64[1] four = {4}> {
        y = If(c) <
            then_branch = a () => (t) { t = Reshape(x, four) },
            else_branch = b () => (t) { t = Identity(x) }> }"""
    assert_same(run(text, x=floats(3), c=False), [floats(3)])
    with pytest.raises(RunError, match="cannot be reshaped"):
        run(text, x=floats(3), c=True)


ROTATING = """(float[n] a, float[n] b, int64 trips, bool go) => (p, q, seen) {
    p, q, seen = Loop(trips, go, a, b) <body = body (i, c, u, v) => (d, u2, v2, old) {
        d = Identity(c)  u2 = Identity(v)  v2 = Add(u, v)  old = Identity(u) }> }"""


def test_a_scan_output_sees_the_state_before_its_update():
    got = run(ROTATING, a=np.float32([1]), b=np.float32([2]), trips=3, go=True)
    assert_same(got, [np.float32([5]), np.float32([8]), np.float32([[1], [2], [3]])])
    assert Planned(parsed(ROTATING)).shapes == ["n", "n", "?, n"]


@pytest.mark.parametrize(("trips", "go"), [(0, True), (-2, True), (3, False)])
def test_a_loop_that_never_runs_keeps_its_state_and_its_rows_shape(trips, go):
    a, b = floats(2), floats(2, seed=1)
    assert_same(run(ROTATING, a=a, b=b, trips=trips, go=go), [a, b, floats(0, 2)])


@pytest.mark.parametrize(("head", "wanted"), [('"", go', 3), ('limit, ""', 2), ('"", ""', 3)])
def test_limit_and_condition_are_optional(head, wanted):
    text = f"""(int64 limit, bool go) => (counted) {{
        counted = Loop({head}) <body = body (i, c) => (d, j) {{
            d = Less(i, limit)  j = Identity(i) }}> }}"""
    assert_same(run(text, limit=2, go=True), [np.arange(wanted)])


def test_a_counted_loop_has_a_symbolic_length():
    text = """(float[n, 3] x) => (rows) <bool go = {1}> {
        trips = Shape<end = 1>(x)
        rows = Loop(trips, go) <body = body (i, c) => (d, row) {
            d = Identity(c)  row = Gather(x, i) }> }"""
    assert Planned(parsed(text)).shapes == ["n, 3"]
    for x in (floats(0, 3), floats(2, 3)):
        assert_same(run(text, x=x), [x])


GROWING = """(float[n, 2] x, int64 trips) => (grown, lagging) {
    grown, lagging = Loop(trips, "", x, x) <body = body (i, c, u, v) => (d, u2, v2) {
        d = Identity(c)  u2 = Concat<axis = 0>(u, x)  v2 = Identity(u) }> }"""


@pytest.mark.parametrize("trips", [0, 1, 3])
def test_growing_state_loses_only_the_size_that_grows(trips):
    assert Planned(parsed(GROWING)).shapes == ["?, 2", "?, 2"]
    x = floats(2, 2)
    wanted = [np.tile(x, (trips + 1, 1)), np.tile(x, (max(trips, 1), 1))]
    assert_same(run(GROWING, x=x, trips=trips), wanted)


def test_a_shape_read_in_a_body_is_not_frozen():
    text = """(float[1] x, int64 trips) => (y, ranks) <int64[1] zero = {0}> {
        y, ranks = Loop(trips, "", x) <body = body (i, c, u) => (d, u2, rank) {
            d = Identity(c)  u2 = Unsqueeze(u, zero)  shape = Shape(u)  rank = Size(shape) }> }"""
    assert_same(run(text, x=np.float32([1]), trips=2), [np.float32([[[1]]]), int64s(1, 2)])


def test_a_scan_output_must_keep_its_shape():
    text = """(int64 trips) => (y) <int64 zero = {0}, int64 one = {1}> {
        y = Loop(trips, "") <body = body (i, c) => (d, r) {
            d = Identity(c)  r = Range(zero, i, one) }> }"""
    with pytest.raises(RunError, match=r"one type and shape, but was int64\[0\] and int64\[1\]"):
        run(text, trips=2)


def test_nested_loops_carry_a_sequence():
    text = """(int64 trips) => (all) {
        none = SequenceEmpty<dtype = 7>()
        all = Loop(trips, "", none) <body = outer (i, c, s) => (c2, s2) {
            c2 = Identity(c)
            s2 = Loop(i, "", s) <body = inner (j, d, t) => (d2, t2) {
                d2 = Identity(d)  sum = Add(i, j)  t2 = SequenceInsert(t, sum) }> }> }"""
    assert_same(run(text, trips=3), [[np.array(1), np.array(2), np.array(3)]])
    assert run(text, trips=0) == [[]]
    assert str(Planned(parsed(text)).graph.outputs[0].type) == "seq(tensor(int64))"


def test_optional_state_may_stay_empty():
    text = """(optional(int64) first, int64 trips) => (last, had) {
        last, had = Loop(trips, "", first) <body = body (i, c, o) => (d, next, has) {
            d = Identity(c)  next = Identity(i)  has = OptionalHasElement(o) }> }"""
    assert_same(run(text, first=None, trips=2), [np.array(1), np.array([False, True])])
    assert_same(run(text, first=None, trips=0), [None, np.zeros(0, bool)])
    assert str(Planned(parsed(text)).graph.outputs[0].type) == "optional(tensor(int64))"


def summing(inputs, attributes=""):
    """A Scan that adds up its slices, and gives every sum on the way."""
    return f"""({inputs}) => (total, sums) {{
        total, sums = Scan({"lengths, " * ("lengths" in inputs)}start, x) <
            num_scan_inputs = 1, {attributes}
            body = body (s, item) => (s2, out) {{ s2 = Add(s, item)  out = Identity(s2) }}> }}"""


@pytest.mark.parametrize("steps", [0, 4])
def test_scan_axes_and_directions(steps):
    text = summing(
        "float[2] start, float[2, t] x",
        "scan_input_axes = [-1], scan_input_directions = [1], "
        "scan_output_axes = [-1], scan_output_directions = [1],",
    )
    assert Planned(parsed(text)).shapes == ["2", "2, t"]
    x, start = floats(2, steps), np.zeros(2, np.float32)
    assert_same(run_plain(parsed(text), {"start": start, "x": x})[0], x.sum(1))
    typed = Planned(parsed(text)).graph
    assert_same(reference.interpret(typed, [start, x]), [x.sum(1), x[:, ::-1].cumsum(1)[:, ::-1]])


def test_old_scan_pads_short_rows():
    text = summing("int64[b] lengths, float[b] start, float[b, t] x", "directions = [1],")
    assert Planned(parsed(text, 8)).shapes == ["b", "b, t"]
    feeds = {"start": np.float32([0, 10, 20]), "x": np.float32([[1, 2, 3]] * 3)}
    wanted = [np.float32([6, 13, 20]), np.float32([[3, 5, 6], [12, 13, 0], [0, 0, 0]])]
    assert_same(run(text, 8, lengths=int64s(3, 2, 0), **feeds), wanted)
    empty = run(text, 8, lengths=int64s(), start=floats(0), x=floats(0, 3))
    assert_same(empty, [floats(0), floats(0, 3)])
    with pytest.raises(RunError, match="length 4 is out of range for 3 steps"):
        run(text, 8, lengths=int64s(3, 4, 0), **feeds)


def test_sequence_map_mixes_sequences_tensors_and_outer_values():
    text = """(seq(float) s, seq(float) t, float[1] scale, float[1] shift) => (ys, shapes) {
        ys, shapes = SequenceMap(s, scale, t) <body = body (a, k, b) => (y, shape) {
            p = Mul(a, k)  y = Sum(p, b, shift)  shape = Shape(a) }> }"""
    types = [str(value.type) for value in Planned(parsed(text)).graph.outputs]
    assert types == ["seq(tensor(float))", "seq(tensor(int64))"]
    items, tensors = [floats(2), floats(3)], {"scale": np.float32([2]), "shift": np.float32([1])}
    wanted = [[3 * item + 1 for item in items], [int64s(2), int64s(3)]]
    assert_same(run(text, s=items, t=items, **tensors), wanted)
    assert run(text, s=[], t=[], **tensors) == [[], []]
    with pytest.raises(RunError, match=r"lengths \[2, 1\]"):
        run(text, s=items, t=items[:1], **tensors)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (NESTED_IF.replace("bool outer", "bool[2] outer"), "must have one element"),
        (NESTED_IF.replace("bool outer", "float outer"), "expected one of bool"),
        (NESTED_IF.replace("d () => (t)", "d () => (t, t)"), "branches give 1 and 2 outputs"),
        (ROTATING.replace("(i, c, u, v)", "(i, c, u, v, w)"), "takes 5 inputs, but is given 4"),
        (ROTATING.replace("(d, u2, v2, old)", "(d, u2)"), "at least 3 outputs"),
        (ROTATING.replace("(d, u2, v2, old)", "(d, u2, v2)"), "3 outputs, but its body gives 2"),
        (summing("float start, float[3] x", "scan_input_axes = [1],"), "axis 1 is out of range"),
        (summing("float start, float[3] x", "scan_output_axes = [0, 0],"), "must have 1 entries"),
        (summing("float start, float[3] x").replace("= 1,", "= 3,"), "num_scan_inputs is 3"),
    ],
)
def test_malformed_nodes_are_refused(text, words):
    with pytest.raises(InvalidModel, match=words):
        Planned(parsed(text))


def test_a_plan_that_a_run_waits_for_lowers_only_the_branch_taken(monkeypatch):
    """Optimum's merged decoders start with an empty cache, whose size has another's name."""
    model = parse_model("""<ir_version: 10, opset_import: ["": 21]>
        g (bool cached, float[n] x, float[n] past) => (y) {
            y = If(cached) <
                then_branch = a () => (t) { t = Add(x, past) },
                else_branch = b () => (e) { e = Neg(x) }>
        }""")
    session = epkit.InferenceSession(model.SerializeToString(), providers=["cpu"])
    lowered, lower = [], CpuEmitter.lower
    monkeypatch.setattr(CpuEmitter, "lower", lambda s, n: lowered.append(n.op_type) or lower(s, n))
    x = np.float32([1, 2])
    for cached, past, wanted in ((False, x[:0], -x), (True, x, 2 * x)):
        (y,) = session.run(None, {"cached": np.array(cached), "x": x, "past": past})
        np.testing.assert_array_equal(y, wanted)
    assert "Neg" in lowered and "Add" not in lowered
    (y,) = session.run(None, {"cached": np.array(True), "x": x, "past": x[:1]})
    np.testing.assert_array_equal(y, x + 1)
