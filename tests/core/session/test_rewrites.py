"""Graphs on which a tempting rewrite or shortcut gives a wrong answer, with the right one."""

import numpy as np
import pytest

import epkit
from tests.support.agreement import assert_agrees
from tests.support.models import floats, make_model, node
from tests.support.oracles import assert_same
from tests.support.providers import session_on
from tests.support.symbolic import parsed

F = np.float32


@pytest.fixture(params=[epkit.GraphOptimizationLevel(0), epkit.GraphOptimizationLevel(99)])
def run(request):
    """Runs a model, or a graph as text, with rewrites off and on."""

    def run(model, *arrays):
        model = parsed(model) if isinstance(model, str) else model
        options = epkit.SessionOptions(graph_optimization_level=request.param)
        feeds = dict(zip([info.name for info in model.graph.input], arrays, strict=False))
        return session_on(model, options=options).run(None, feeds)

    return run


def test_zeros_from_pad_take_part_in_a_maximum(run):
    text = """(float[1, 1, n] x) => (y) <int64[6] pads = {0, 0, 1, 0, 0, 1}> {
        p = Pad(x, pads)
        y = MaxPool <kernel_shape = [2]> (p)
    }"""
    assert_same(run(text, F([[[-3, -2, -5]]])), [F([[[0, -2, -2, 0]]])])


def test_a_maximum_of_padding_alone_is_no_quantized_code(run):
    text = """(uint8[1, 1, n] x) => (y) <float scale = {0.5}> {
        reals = DequantizeLinear(x, scale)
        y = MaxPool <kernel_shape = [2], pads = [1, 1]> (reals)
    }"""
    assert_same(run(text, np.uint8([[[]]])), [F([[[-np.inf]]])])


def test_a_window_that_overhangs_counts_only_its_elements(run):
    text = """(float[1, 1, n] x) => (y, z) {
        y = AveragePool <kernel_shape = [2], strides = [2], ceil_mode = 1> (x)
        z = MaxPool <kernel_shape = [2], strides = [2], ceil_mode = 1> (x)
    }"""
    assert_same(run(text, F([[[-1, -3, -8]]])), [F([[[-2, -8]]]), F([[[-1, -8]]])])


def test_statistics_that_drop_their_axis_are_no_layer_norm(run):
    text = """(float[n, n] x) => (y) <int64[1] last = {-1}, float tiny = {0.5}> {
        mean = ReduceMean <keepdims = 0> (x, last)
        d = Sub(x, mean)
        squares = Mul(d, d)
        variance = ReduceMean <keepdims = 0> (squares, last)
        padded = Add(variance, tiny)
        root = Sqrt(padded)
        y = Div(d, root)
    }"""
    x = floats(4, 4)
    d = x - x.mean(-1)
    assert_same(run(text, x), [d / np.sqrt((d * d).mean(-1) + F(0.5))])


def test_the_norm_of_a_vector_does_not_mistake_its_scale(run):
    text = """(float[3] x, float[3] w) => (y) <int64[1] last = {0}, float tiny = {0.5}> {
        squares = Mul(x, x)
        mean = ReduceMean(squares, last)
        padded = Add(mean, tiny)
        root = Sqrt(padded)
        unit = Div(x, root)
        y = Mul(w, unit)
    }"""
    x, w = floats(3), floats(3, seed=1)
    assert_same(run(text, x, w), [w * x / np.sqrt((x * x).mean() + F(0.5))])


def test_doubles_keep_their_bits_through_relu_and_clip(run):
    text = """(double[n] x) => (y) <double low = {-1}, double high = {0.3}> {
        r = Relu(x)
        y = Clip(r, low, high)
    }"""
    assert_same(run(text, np.array([-0.5, 0.1, 2])), [np.array([0, 0.1, 0.3])], 0, 0)


def test_every_cast_in_a_chain_counts(run):
    text = """(float[n] x) => (truth, rounded) {
        whole = Cast <to = 6> (x)
        truth = Cast <to = 9> (whole)
        half = Cast <to = 10> (x)
        rounded = Cast <to = 1> (half)
    }"""
    x = F([0.4, -0.9, 1.0001])
    assert_same(run(text, x), [np.array([False, False, True]), F(np.float16(x))], 0, 0)


def test_convolutions_that_share_a_weight_keep_their_own_norms(run):
    x, weight = floats(1, 2, 3, 3), floats(2, 2, 1, 1)
    constants = {"w": weight, "zero": F([0, 0]), "one": F([1, 1]), "a": F([2, 3]), "b": F([-1, 5])}
    nodes = [node("Conv", "x w", f"c{name}") for name in "ab"] + [
        node("BatchNormalization", f"c{name} {name} zero zero one", f"y{name}", epsilon=0.0)
        for name in "ab"
    ]
    product = np.einsum("nchw,mc->nmhw", x, weight[..., 0, 0])
    wanted = [product * constants[name][:, None, None] for name in "ab"]
    assert_same(run(make_model(nodes, {"x": x}, "ya yb", constants), x), wanted)


@pytest.mark.parametrize("outer", [True, False])
def test_values_that_only_a_nested_branch_reads(run, outer):
    text = """(float[n] x, bool outer, bool inner) => (y) <float ten = {10}> {
        alias = Identity(x)
        y = If(outer) <
            then_branch = a () => (r) { r = If(inner) <
                then_branch = b () => (s) { s = Add(alias, ten) },
                else_branch = c () => (s) { s = Identity(ten) }
            > },
            else_branch = d () => (r) { r = Neg(x) }
        >
    }"""
    assert_same(run(text, F([1, 2]), outer, True), [F([11, 12] if outer else [-1, -2])])


def test_a_loop_stacks_old_values_and_may_swap_its_state(run):
    text = """(float[1] a, float[1] b) => (p, q, trail) <int64 trips = {4}> {
        p, q, trail = Loop(trips, "", a, b) <
            body = g (int64 i, bool c, float[1] u, float[1] v) => (c, v, sum, u) { sum = Add(u, v) }
        >
    }"""
    assert_same(run(text, F([1]), F([2])), [F([8]), F([13]), F([[1], [2], [3], [5]])])


def test_a_product_over_nothing_is_zero(run):
    text = """(float[m, k] a, float[k, 2] b) => (y, z) <float[2] bias = {1, 2}> {
        y = MatMul(a, b)
        again = MatMul(a, b)
        z = Add(again, bias)
    }"""
    assert_same(run(text, floats(1, 0), floats(0, 2)), [F([[0, 0]]), F([[1, 2]])])


def test_a_second_reshape_keeps_its_own_meaning_of_zero(run):
    text = """(float[a, b] x) => (y, z) <int64[2] first = {5, 0}, int64[2] second = {0, 7}> {
        r = Reshape <allowzero = 1> (x, first)
        y = Reshape <allowzero = 1> (r, second)
        z = Reshape(x, second)
    }"""
    assert_same(run(text, floats(0, 3)), [floats(0, 7)] * 2)


def test_slicing_backward_to_the_extremes(run):
    nodes = [node("Slice", f"x back {end} zero back", f"to_{end}") for end in ("low", "high")]
    constants = {"back": [-1], "zero": [0], "low": [-(2**63)], "high": [2**63 - 1]}
    model = make_model(nodes, {"x": (F, ["n"])}, "to_low to_high", constants)
    assert_same(run(model, F([1, 2, 3])), [F([3, 2, 1]), F([])])


def test_a_step_far_longer_than_the_axis(run):
    constants = {"zero": [0], "far": [2**63 - 1]}
    nodes = [node("Slice", "x zero far zero far", "row"), node("Neg", "row", "y")]
    for rows in (3, "n"):
        model = make_model(nodes, {"x": (F, [rows, 4])}, "y", constants)
        assert_same(run(model, floats(3, 4)), [-floats(3, 4)[:1]])


def test_the_maximum_of_many_sizes(run):
    nodes = [node("Shape", "x", "s"), node("Max", "s " * 100, "y")]
    assert_same(run(make_model(nodes, {"x": (F, ["n"])}, "y"), floats(3)), [np.array([3])])


def test_integers_are_not_computed_as_floats(run):
    text = """(int64[n] x, int64 top) => (half, clipped, larger, sign) <int64 two = {2}> {
        half = Div(x, two)
        clipped = Clip(x, "", top)
        larger = Max(x, top)
        sign = Sign(x)
    }"""
    big = 2**60
    wanted = [[-3, big // 2 + 1], [-7, big + 1], [big + 1, big + 2], [-1, 1]]
    assert_same(run(text, np.array([-7, big + 2]), big + 1), list(np.array(wanted)))


def test_sizes_divide_toward_zero_and_wrap_in_a_narrow_type(run):
    text = """(float[n] x) => (half, narrow) <int64 two = {2}, int64 many = {205}> {
        size = Size(x)
        short = Sub(size, many)
        half = Div(short, two)
        narrow = Cast <to = 3> (size)
    }"""
    assert_same(run(text, floats(200)), [np.array(-2), np.array(-56, np.int8)])


def test_nan_compares_false_and_casts_true(run):
    text = """(float[1] x, float[1] y) => (a, b, c, d) {
        a = LessOrEqual(x, y)
        greater = Greater(x, y)
        b = Not(greater)
        c = Cast <to = 9> (x)
        d = Equal(x, x)
    }"""
    assert_same(run(text, F([np.nan]), F([0])), list(np.array([[0], [1], [1], [0]], bool)))


def test_halves_quantize_with_ties_to_even(run):
    x, constants = np.float16([0.5, 1.5, 2.5, 300]), {"s": np.float16(1), "z": np.uint8(1)}
    model = make_model([node("QuantizeLinear", "x s z", "y")], {"x": x}, "y", constants)
    assert_same(run(model, x), [np.uint8([1, 3, 3, 255])])


def test_softmax_is_stable(run):
    text = "(float[n] x) => (y, z) { y = Softmax(x) z = LogSoftmax(x) }"
    wanted = [F([0.5, 0, 0.5]), F([0, -2e30, 0]) - F(np.log(2))]
    assert_same(run(text, F([1e30, -1e30, 1e30])), wanted)


@pytest.mark.parametrize(("op_type", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_a_recurrent_row_sees_only_its_own_steps(run, op_type, gates):
    weights = {"w": floats(2, 3 * gates, 4), "r": floats(2, 3 * gates, 3)}
    inputs = {"x": (F, ["t", "n", 4]), "lengths": (np.int32, ["n"])}
    only = node(op_type, "x w r - lengths", "y h", direction="bidirectional", hidden_size=3)
    model, x = make_model([only], inputs, "y h", weights), floats(5, 2, 4)
    y, h = run(model, x, [2, 0])
    assert_same([y[:2, :, :1], h[:, :1]], run(model, x[:2, :1], [2]))
    assert h[:, 0].all() and not (y[2:].any() or y[:, :, 1].any() or h[:, 1].any())


def test_a_bias_must_fit_even_if_it_is_multiplied_by_zero():
    model = parsed("(float[n, n] a, float[m] c) => (y) { y = Gemm <beta = 0.0> (a, a, c) }")
    assert not assert_agrees(session_on(model), model, {"a": floats(3, 3), "c": floats(5)})


@pytest.mark.parametrize("cut", ["Unique", "Squeeze"])
def test_a_long_chain_of_sizes_that_only_a_run_tells(run, cut):
    nodes = [node([cut, "Neg"][i % 2], f"v{i}", f"v{i + 1}") for i in range(100)]
    model = make_model(nodes, {"v0": (F, ["n"])}, "v100 v2")
    assert_same(
        run(model, F([1, 2, 3])), [F([3, 2, 1] if cut == "Unique" else [1, 2, 3]), -F([1, 2, 3])]
    )
