"""A user's own operator, as one decorated function."""

import itertools

import numpy as np
import pytest
from onnx import numpy_helper

import epkit
from epkit import InvalidArgument, InvalidModel, RunError, TensorType, Unsupported
from tests.support.models import floats, make_model, node, tensor_info
from tests.support.oracles import assert_same
from tests.support.providers import NumpyFactory, operators, owners, session_on
from tests.support.symbolic import parsed

X = {"x": (np.float32, ["n"])}


@pytest.fixture
def domain(request):
    """A registration lasts as long as the process, so each test has its own domain."""
    return f"com.example.{request.node.name}"


def between_kernels(domain, **attributes):
    own = node("Own", "a", "b", domain=domain, name="own", **attributes)
    return make_model([node("Neg", "x", "a"), own, node("Add", "b b", "y", name="add")], X, "y")


def doubled_length(x, **attributes):
    return TensorType(x.dtype, (2 * x.shape[0],))


@pytest.mark.parametrize(
    "infer",
    [
        None,
        doubled_length,
        lambda x, **_: TensorType(np.float32, (None,)),
        lambda x, **_: TensorType(x.dtype, (max(2 * x.shape[0], 0),)),
    ],
)
def test_it_runs_between_kernels_on_any_shape(domain, infer):
    @epkit.custom_operator("Own", domain=domain, infer=infer)
    def repeat(x, *, factor, shift=1.0):
        return np.repeat(x, 2) * factor + shift

    session = session_on(between_kernels(domain, factor=3.0))
    for x in (floats(3), floats(0), floats(8)):
        assert_same(session.run(None, {"x": x}), [2 * repeat(-x, factor=3.0)])
    assert owners(session)["own"] == "CPU"


def test_another_provider_sees_the_inferred_type(domain):
    epkit.custom_operator("Own", domain=domain, infer=doubled_length)(lambda x: np.repeat(x, 2))
    factory = NumpyFactory(operators("Add"), static_shapes=True)
    session = session_on(between_kernels(domain), factory)
    assert_same(session.run(None, {"x": np.float32([1, 2])}), [np.float32([-2, -2, -4, -4])])
    assert owners(session)["add"] == "Numpy"


def test_attributes_omitted_inputs_and_several_outputs(domain):
    @epkit.custom_operator("Own", domain=domain)
    def own(x, absent, y, *, table, sizes, seed):
        assert (absent, sizes, seed) == (None, (1, 2), "text")
        return table[x.argmax()], None, np.array([seed]), [x, y]

    attributes = {"table": numpy_helper.from_array(np.arange(5)), "sizes": [1, 2], "seed": "text"}
    only = node("Own", "x - x", "a - b c", domain=domain, **attributes)
    x = np.float32([0, 9, 1])
    outputs = session_on(make_model([only], X, "a b c")).run(None, {"x": x})
    assert_same(outputs, [np.array(1), np.array(["text"], object), [x, x]])


def test_a_result_whose_dtype_and_rank_change_between_runs(domain):
    results = [floats(3), np.arange(3), floats(3, 1).astype(np.float64), floats(3)]
    queue = iter(results)
    epkit.custom_operator("Own", domain=domain)(lambda x: next(queue))
    session = session_on(between_kernels(domain))
    for result in results:
        assert_same(session.run(None, {"x": floats(3)}), [result * 2])


@pytest.mark.parametrize(("pure", "wanted"), [(False, [0, 1, 2]), (True, [0, 0, 0])])
def test_only_a_pure_one_is_folded(domain, pure, wanted):
    calls = itertools.count()
    register = epkit.custom_operator("Own", domain=domain, infer=lambda x: x, pure=pure)
    register(lambda x: x + next(calls))
    only = node("Own", "c", "y", domain=domain, name="own")
    session = session_on(make_model([only], {}, "y", {"c": np.int64(0)}))
    assert [session.run(None, {})[0] for _ in range(3)] == wanted
    assert session.placement()["own"].status == ("folded" if pure else "placed")


@pytest.mark.parametrize("size", [4, 4096])
def test_a_folded_result_must_have_the_type_that_was_stated(domain, size):
    infer = lambda c: TensorType(c.dtype, (size,))  # noqa: E731
    epkit.custom_operator("Own", domain=domain, infer=infer, pure=True)(lambda c: np.ones(size))
    nodes = [node("Own", "c", "w", domain=domain), node("Add", "x w", "y")]
    with pytest.raises(epkit.EpkitError, match=r"Own.*expected .*float.*got float64"):
        session = session_on(make_model(nodes, X, "y", {"c": np.float32(1)}))
        session.run(None, {"x": np.zeros(1, np.float32)})


def test_a_new_definition_does_not_meet_the_old_ones_constants(domain):
    nodes = [node("Own", "c", "w", domain=domain), node("Add", "x w", "y")]
    model = make_model(nodes, X, "y", {"c": np.float32(1)})
    sessions = []
    for number in (1, 2):
        infer = lambda c: TensorType(c.dtype, (4096,))  # noqa: E731
        fill = lambda c, number=number: np.full(4096, c * number, c.dtype)  # noqa: E731
        epkit.custom_operator("Own", domain=domain, infer=infer, pure=True)(fill)
        sessions.append(session_on(model))
        assert (sessions[-1].run(None, {"x": np.zeros(1, np.float32)})[0] == number).all()


def test_inside_a_loop():
    epkit.custom_operator("Grow", domain="com.example.loops")(lambda x: np.append(x, x.sum()))
    text = """(float[n] x, int64 trips) => (float[m] y) {
        y = Loop(trips, "", x) <body = b (int64 i, bool c, float[k] s) => (bool d, float[j] t) {
            d = Identity(c)
            grown = com.example.loops.Grow(s)
            t = Abs(grown)
        }>
    }"""
    outputs = session_on(parsed(text)).run(None, {"x": np.float32([1]), "trips": 3})
    assert_same(outputs, [np.float32([1, 1, 2, 4])])


def test_it_may_keep_its_inputs_and_reuse_its_result(domain):
    kept, buffer = [], np.zeros(2, np.float32)

    @epkit.custom_operator("Own", domain=domain, infer=lambda x: x)
    def own(x):
        kept.append(x)
        buffer[:] = x
        return buffer

    nodes = [node("Neg", "x", "a"), node("Own", "a", "y", domain=domain)]
    session = session_on(make_model(nodes, X, "y"))
    feeds = [floats(2, seed=seed) for seed in range(3)]
    outputs = [session.run(None, {"x": x})[0] for x in feeds]
    assert_same(outputs, [-x for x in feeds])
    assert_same(kept, outputs)


def fail(x):
    raise OSError("the disk is full")


@pytest.mark.parametrize(
    ("function", "infer", "words"),
    [
        (fail, None, "OSError: the disk is full"),
        (lambda x: x.fill(0), None, "read-only"),
        (lambda x: None, None, "must be a numpy array, got NoneType"),
        (lambda x: (), None, "tuple of 1 results, got 0"),
        (lambda x: np.array(["2020"], "datetime64[Y]"), None, "ONNX lacks"),
        (lambda x: x.astype(np.float64), lambda x: x, "got float64"),
        (lambda x: x[None], lambda x: x, r"got float32\[1, 3\]"),
        (lambda x: x[1:], lambda x: x, r"float32\[2\]"),
    ],
)
def test_its_faults_are_named_by_node(domain, function, infer, words):
    epkit.custom_operator("Own", domain=domain, infer=infer)(function)
    session = session_on(between_kernels(domain))
    with pytest.raises(epkit.EpkitError, match=f"node 'own'.*{words}"):
        session.run(None, {"x": floats(3)})


def test_it_must_give_the_dtype_that_the_model_declares(domain):
    epkit.custom_operator("Own", domain=domain)(lambda x: x.astype(np.float64))
    model = between_kernels(domain)
    model.graph.value_info.append(tensor_info("b", np.float32, None))
    with pytest.raises(RunError, match=r"tensor\(float\).*got float64"):
        session_on(model).run(None, {"x": floats(3)})


def test_misfits_are_refused_when_the_session_is_made(domain):
    with pytest.raises(Unsupported, match="custom_operator"):
        session_on(between_kernels(domain))
    epkit.custom_operator("Own", domain=domain, infer=fail)(lambda x: x)
    with pytest.raises(InvalidModel, match=r"node 'own'.*unexpected keyword argument 'alpha'"):
        session_on(between_kernels(domain, alpha=1))
    with pytest.raises(InvalidModel, match=r"node 'own'.*`infer` failed: OSError"):
        session_on(between_kernels(domain))


def test_a_built_in_operator_cannot_be_replaced():
    with pytest.raises(InvalidArgument, match="built in"):
        epkit.custom_operator("Relu", domain="ai.onnx")
