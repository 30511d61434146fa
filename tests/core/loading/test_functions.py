import time

import numpy as np
import pytest

from epkit.loading.limits import MAX_CALL_DEPTH
from tests.core.loading.builders import (
    TRUE,
    assert_refused,
    body,
    branch,
    call,
    function,
    load,
    referring,
    with_functions,
)
from tests.support.models import node
from tests.support.oracles import run_plain

NEGATE = function("Negate", "a", "b", [node("Neg", "a", "b", name="neg")])


def results(model):
    return [a.tolist() for a in run_plain(model, {"x": np.array([-1, 2], np.float32)})]


def test_attributes_come_from_the_call_then_the_function_then_the_operator():
    leaky = [referring(node("LeakyRelu", "a", "b"), alpha="slope")]
    functions = [
        function("Given", "a", "b", leaky, defaults={"slope": 0.5}),
        function("Bare", "a", "b", leaky),
        function("Outer", "a", "b", [referring(call("Given", "a", "b"), slope="s")]),
    ]
    nodes = [
        call("Given", "x", "p", slope=2.0),
        call("Given", "x", "q"),
        call("Bare", "x", "r"),
        call("Outer", "x", "s", s=3.0),
        call("Outer", "x", "t"),
    ]
    got = results(with_functions(nodes, "p q r s t", *functions))
    assert [row[0] for row in got] == pytest.approx([-2, -0.5, -0.01, -3, -0.5])


def test_inlined_nodes_name_the_models_own_node():
    twice = function("Twice", "a", "b", [call("Negate", "a", "m"), call("Negate", "m", "b")])
    nodes = [call("Twice", "x", "y", name="one"), call("Twice", "y", "z", name="two")]
    graph = load(with_functions(nodes, "z", twice, NEGATE)).graph
    assert [each.sources for each in graph.nodes] == [("one",), ("one",), ("two",), ("two",)]
    assert len({each.name for each in graph.nodes}) == 4
    assert graph.outputs[0].name == "z"


def test_overloads():
    other = function("Negate", "a", "b", [node("Abs", "a", "b")], overload="abs")
    nodes = [call("Negate", "x", "y"), call("Negate", "x", "z", overload="abs")]
    assert results(with_functions(nodes, "y z", NEGATE, other)) == [[1, -2], [1, 2]]


def test_a_function_has_its_own_opset():
    old = function("Old", "a", "b", [node("Unsqueeze", "a", "b", axes=[0])], opset=11)
    model = with_functions([call("Old", "x", "y")], "y", old)
    assert load(model).graph.nodes[0].version == 11
    assert results(model) == [[[-1, 2]]]


def test_omitted_inputs_and_outputs():
    clip = function("Cut", "a lo hi", "n b", [node("Clip", "a lo hi", "b"), node("Neg", "a", "n")])
    nodes = [call("Cut", "x - zero", "- y"), call("Cut", "x zero", "n z")]
    model = with_functions(nodes, "y z", clip, constants={"zero": np.float32(0)})
    assert results(model) == [[-1, 0], [0, 2]]


def test_outputs_that_no_node_computes():
    constant = referring(node("Constant", "", "c"), value_floats="v")
    model = with_functions(
        [call("Idle", "x", "p q r", v=[5.0], name="idle")],
        "p q r",
        function("Idle", "a", "a c c", [constant]),
    )
    assert results(model) == [[-1, 2], [5], [5]]
    assert load(model).constant_nodes == ("idle",)


def test_calls_and_bodies_nest_both_ways():
    inner = body([call("Negate", "a", "t")], "", "t")
    choose = function("Choose", "a yes", "b", [branch("b", inner)])
    nodes = [branch("y", body([call("Choose", "x yes", "u")], "", "u"))]
    assert results(with_functions(nodes, "y", choose, NEGATE, constants=TRUE)) == [[1, -2]]


def test_a_graph_passed_to_a_function_sees_the_callers_names():
    both = referring(node("If", "yes", "b"), then_branch="g", else_branch="g")
    run = function("Run", "yes x", "b", [both])
    nodes = [node("Neg", "x", "n"), call("Run", "yes n", "y", g=body([], "", "x"))]
    assert results(with_functions(nodes, "y", run, constants=TRUE)) == [[-1, 2]]


def test_faults_in_unused_functions_do_no_harm():
    endless = function("Endless", "a", "b", [call("Endless", "ghost", "b")])
    assert results(with_functions([call("Negate", "x", "y")], "y", NEGATE, endless)) == [[1, -2]]


@pytest.mark.parametrize(
    ("functions", "words"),
    [
        ([function("F", "a", "b", [call("F", "a", "b")])], "'F' is recursive"),
        (
            [
                function("F", "a", "b", [branch("b", body([call("G", "a", "t")], "", "t"))]),
                function("G", "a", "b", [call("F", "a", "b")]),
            ],
            "recursive",
        ),
        ([function("F", "a", "b", [node("Neg", "x", "b")])], "reads 'x'"),
        ([function("F", "a", "b", [])], "output 'b'"),
        ([function("F", "", "b", [])], "has 0 inputs"),
        ([function("F", "a", "a", []), function("F", "b", "b", [])], "two different functions"),
    ],
)
def test_broken_functions(functions, words):
    assert_refused(with_functions([call("F", "x", "y")], "y", *functions), words)


def tower(height, calls):
    def level(index):
        nodes = [call(f"F{index - 1}", f"v{i}", f"v{i + 1}") for i in range(calls)]
        return function(f"F{index}", "v0", f"v{calls}", nodes)

    base = function("F1", "a", "b", [node("Neg", "a", "b")])
    levels = map(level, range(2, height + 1))
    return with_functions([call(f"F{height}", "x", "y")], "y", base, *levels)


def test_the_limit_on_call_depth():
    assert results(tower(MAX_CALL_DEPTH, 1)) == [[1, -2]]
    assert_refused(tower(MAX_CALL_DEPTH + 1, 1), f"limit of {MAX_CALL_DEPTH}")
    assert_refused(tower(2000, 1), f"limit of {MAX_CALL_DEPTH}")


def doubling_graphs():
    both = referring(node("If", "yes", "t"), then_branch="g", else_branch="g")
    functions = [function("F0", "yes", "t", [both])] + [
        function(f"F{i}", "yes", "u", [call(f"F{i - 1}", "yes", "u", g=body([both], "", "t"))])
        for i in range(1, 25)
    ]
    nodes = [call("F24", "yes", "y", g=body([], "", "x"))]
    return with_functions(nodes, "y", *functions, constants=TRUE)


def copied_lists():
    model = tower(12, 2)
    model.functions[0].node.append(node("Constant", "", "c", value_ints=range(100_000)))
    return model


@pytest.mark.parametrize("build", [lambda: tower(40, 2), doubling_graphs, copied_lists])
def test_blow_up_is_refused_quickly(build):
    model, start = build(), time.process_time()
    assert_refused(model, "expand to more than")
    assert time.process_time() - start < 1
