"""Sizes that pass through floats are followed only where that gives the very same integer."""

import numpy as np
import onnx
import pytest

import epkit
from tests.support.agreement import assert_agrees
from tests.support.emitting import on_toy
from tests.support.models import floats
from tests.support.symbolic import Planned, parsed
from toy_provider.plugin import ToyFactory

FOLLOWED = {
    "truncated": "r = Mul(f, half_more)",
    "floored": "a = Mul(f, half_more) r = Floor(a)",
    "ceiling of a quotient": "a = Div(f, three) r = Ceil(a)",
    "a window's count": "a = Sub(f, three) b = Div(a, three) c = Floor(b) r = Add(c, three)",
    "towards zero": "a = Neg(f) b = Div(a, three) c = Cast<to = 7>(b) d = Cast<to = 1>(c) "
    "r = Add(d, f)",
    "moved, and in doubles": "a = Add(f, half_more) b = Concat<axis = 0>(three, a) "
    "c = Gather(b, last) r = Cast<to = 11>(c)",
}
ROUNDED = {
    "a product": "r = Mul(f, tenths)",  # at 10 it is 7, though the exact product is less
    "arithmetic on a quotient": "a = Div(f, three) r = Mul(a, three)",
    "halves": "a = Cast<to = 10>(f) r = Cast<to = 1>(a)",
}


def sized_by(arithmetic):
    return parsed(f"""
        (float[n] x) => (y)
        <float[1] half_more = {{1.5}}, float[1] three = {{3}}, float[1] tenths = {{0.7}},
         int64[1] last = {{1}}>
        {{
            s = Shape(x)  f = Cast<to = 1>(s)  {arithmetic}  size = Cast<to = 7>(r)
            total = ReduceSum(x)  y = Expand(total, size)
        }}
    """)


@pytest.mark.parametrize("name", FOLLOWED)
def test_exact_arithmetic_is_followed(name):
    model = sized_by(FOLLOWED[name])
    planned = Planned(model)
    assert [node.op_type for node in planned.graph.nodes] == ["ReduceSum", "Expand"]
    assert all(planned.holds_for(floats(n)) for n in range(1, 12))
    for compiled in (False, True):
        session = on_toy(model, compiled=compiled)
        assert all(assert_agrees(session, model, {"x": floats(n)}) for n in (0, 1, 2, 10))


@pytest.mark.parametrize("name", ROUNDED)
def test_what_may_be_rounded_is_left_to_the_run(name):
    assert Planned(sized_by(ROUNDED[name])).shapes == ["?"]


def test_a_size_that_float32_would_round_breaks_the_assumption():
    planned = Planned(sized_by(FOLLOWED["ceiling of a quotient"]))
    assert planned.holds_for(np.broadcast_to(np.float32(0), 2**24))
    assert not planned.holds_for(np.broadcast_to(np.float32(0), 2**24 + 1))


def test_a_size_that_stays_a_float_brings_no_assumption():
    model = parsed("(float[n] x) => (y) { s = Shape(x) f = Cast<to = 1>(s) y = Div(x, f) }")
    assert not Planned(model).facts.has_assumptions


def counting(start, step):
    return parsed(f"""
        (float[n] x) => (y) <float start = {{{start}}}, float step = {{{step}}}>
        {{ s = Size(x)  f = Cast<to = 1>(s)  r = Range(start, f, step)  y = Sin(r) }}
    """)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(("start", "step"), [(0, 1), (-3, 2), (6, -1)])
def test_a_range_of_whole_floats_has_a_known_length(start, step, compiled):
    model = counting(start, step)
    session = on_toy(model, compiled=compiled)
    assert all(assert_agrees(session, model, {"x": floats(n)}) for n in (5, 0, 1, 8))


def test_a_range_of_fractions_is_left_to_the_run():
    assert Planned(counting(0, 0.5)).shapes == ["?"]


@pytest.mark.filterwarnings("error:.*failed to compile")
def test_a_float_that_is_needed_and_refused_hides_its_size():
    model = sized_by(FOLLOWED["floored"])
    model.graph.output.add(name="r")
    providers = [ToyFactory(), "cpu"]
    compiled = epkit.ModelCompiler(None, model.SerializeToString(), providers=providers)
    source = compiled.compile_to_bytes()
    assert {"Floor", "Expand"} <= {
        node.op_type for node in onnx.load_from_string(source).graph.node
    }
    assert assert_agrees(epkit.InferenceSession(source, None, providers), model, {"x": floats(3)})
