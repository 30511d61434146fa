"""Whatever is wrong, the error is epkit's, it names the cause, and the session stays usable."""

import random

import numpy as np
import pytest

import epkit
from epkit import EpkitError, InvalidArgument, InvalidModel, RunError, Unsupported
from tests.support.models import floats, make_model, node
from tests.support.mutations import mutated
from tests.support.node_cases import node_cases
from tests.support.oracles import assert_same
from tests.support.providers import session_on
from tests.support.symbolic import parsed

NEGATION = parsed("(float[n, 2] pixels) => (y) { y = Neg(pixels) }")
GOOD = {"pixels": floats(3, 2)}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "LFS"),
        (b"<!DOCTYPE html><html><body>Not found</body></html>", "web page"),
        (b"PK\x03\x04" + bytes(60), "archive"),
        (NEGATION.SerializeToString()[:30], "truncated"),
    ],
)
def test_files_that_are_not_models(tmp_path, content, words):
    (path := tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(InvalidModel, match=words):
        epkit.InferenceSession(path)


@pytest.mark.parametrize(
    ("text", "error", "words"),
    [
        ("(float[2] x) => (y) { y = Mystery(x) }", Unsupported, "Mystery"),
        ("(float[2] x) => (y) { y = org.acme.Op(x) }", Unsupported, "org.acme.*custom_operator"),
        ("(float[2] x) => (y) { y = Add(x, z) z = Neg(y) }", InvalidModel, "cycle"),
        ("(float[2] x) => (y) { y = Add(x, nobody) }", InvalidModel, "nobody"),
        ("(float[2] x, int64[2] k) => (y) { y = Add(x, k) }", InvalidModel, "int64.*float32"),
        ("(float[2] x, float[3] k) => (y) { y = Add(x, k) }", InvalidModel, "do not broadcast"),
        ("(float[n, 3, 4] x, float[1, 5, 1] w) => (y) { y = Conv(x, w) }", InvalidModel, "channel"),
        ("(seq(float[2]) x) => (y) { y = Neg(x) }", InvalidModel, "must be a tensor, but is seq"),
        ("(float[2] x, int64[33] s) => (y) { y = Reshape(x, s) }", InvalidModel, "limit is 32"),
    ],
)
def test_broken_graphs(text, error, words):
    with pytest.raises(error, match=words):
        session_on(parsed(text))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((None, {}), "'pixels' is missing"),
        ((None, {"pixel": floats(3, 2)}), "Did you mean 'pixels'"),
        ((None, {**GOOD, 7: 1}), "no input '7'"),
        ((None, {"pixels": np.ones((3, 2))}), "must be float32, got float64"),
        ((None, {"pixels": floats(3, 3)}), r"shape \[n, 2\], got \[3, 3\]"),
        ((None, {"pixels": floats(6)}), r"got \[6\]"),
        ((None, {"pixels": [[1, 2], [3]]}), "not a tensor"),
        ((None, {"pixels": [["a", "b"]]}), "must hold float32"),
        ((None, {"pixels": None}), "got None"),
        ((None, [floats(3, 2)]), "must be a dict"),
        ((["z"], GOOD), "no output 'z'"),
        (("y", GOOD), "must be a list"),
        (([["y"]], GOOD), "must be a list"),
        ((None, GOOD, {"terminate": True}), "RunOptions"),
    ],
)
def test_wrong_arguments(arguments, words):
    session = session_on(NEGATION)
    with pytest.raises(InvalidArgument, match=words):
        session.run(*arguments)
    assert_same(session.run(None, GOOD), [-GOOD["pixels"]])


@pytest.mark.parametrize(
    ("call", "bad", "good", "wanted", "words"),
    [
        ("Div(k, k)", [0], [3], [1], "zero"),
        ("Mod(k, k)", [0], [3], [0], "zero"),
        ("Gather(x, k)", [4], [-1], [3], "out of range"),
        ("Gather(x, k)", [-(2**63)], [0], [0], "out of range"),
        ("Reshape(x, k)", [3], [-1], [0, 1, 2, 3], "3"),
        ("TopK(x, k)", [5], [1], [3], "5"),
        ("Tile(x, k)", [2**50], [0], [], "memory|too large|too big"),
        ("Tile(x, k)", [2**62], [0], [], "memory|too large|too big"),
        ("ConstantOfShape(k)", [-1], [1], [0], "negative"),
        ("ConstantOfShape(k)", [2**50], [1], [0], "memory"),
    ],
)
def test_faults_that_only_a_run_shows(call, bad, good, wanted, words):
    outputs = "y, at" if call.startswith("TopK") else "y"
    text = f"(float[n] x, int64[1] k) => (y) {{ [culprit] {outputs} = {call} }}"
    session, x = session_on(parsed(text)), np.arange(4, dtype=np.float32)
    with pytest.raises(RunError, match=f"culprit.*({words})"):
        session.run(None, {"x": x, "k": bad})
    assert session.run(None, {"x": x, "k": good})[0].tolist() == wanted


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize("shape", [[2**50], [2**25, 2**25], [2**40, 2**40], [2**63 - 1]])
def test_constants_that_no_machine_can_hold(shape, native):
    nodes = [node("ConstantOfShape", "shape", "huge"), node("Add", "huge x", "y")]
    model = make_model(nodes, {"x": floats(1)}, "y", {"shape": shape})
    with pytest.raises((RunError, InvalidModel), match=r"memory|too large|too big"):
        session_on(model, ("cpu", {"native": native})).run(None, {"x": floats(1)})


def test_a_size_that_is_too_large_in_one_run_only():
    session = session_on(parsed("(float[m, k] a, float[k, n] b) => (y) { y = MatMul(a, b) }"))
    for size in (2**24, 2**31, 2**50):
        with pytest.raises((RunError, InvalidArgument), match=r"memory|too large"):
            session.run(None, {"a": floats(size, 0), "b": floats(0, size)})
    assert_same(session.run(None, {"a": floats(1, 0), "b": floats(0, 1)}), [np.float32([[0]])])


def test_a_faulty_branch_counts_only_when_it_is_taken():
    text = """(float[2] x, bool c) => (y) <float[3] w = {1, 2, 3}> {
        y = If(c) <then_branch = t () => (a) { [culprit] a = Add(x, w) },
                   else_branch = e () => (b) { b = Neg(x) }>
    }"""
    session, x = session_on(parsed(text)), floats(2)
    with pytest.raises(EpkitError, match=r"culprit.*broadcast"):
        session.run(None, {"x": x, "c": True})
    assert_same(session.run(None, {"x": x, "c": False}), [-x])


@pytest.mark.parametrize("seed", range(4))
def test_only_refusals_come_out_of_damaged_models(seed):
    # A damaged Loop may rightly run for ever, and a damaged Range may rightly fill the memory.
    cases = [
        case
        for name, case in sorted(node_cases().items())
        if not any(word in name for word in ("expanded", "loop", "range"))
    ]
    rng, refused = random.Random(seed), 0
    for case in rng.sample(cases, 100):
        model, feeds = mutated(case.model, case.samples[0][0], rng)
        try:
            session_on(model).run(None, feeds)
        except (InvalidModel, InvalidArgument, RunError, Unsupported):
            refused += 1
    assert 10 < refused < 90


@pytest.mark.parametrize("count", ["2", None, 1.5, -1])
def test_a_bad_number_of_threads(count):
    options = epkit.SessionOptions(intra_op_num_threads=count)
    with pytest.raises(InvalidArgument, match=f"intra_op_num_threads is {count!r}, expected"):
        epkit.InferenceSession(NEGATION.SerializeToString(), options)
    with pytest.raises(InvalidArgument, match=f"intra_op_num_threads is {count!r}, expected"):
        epkit.set_global_thread_pool_sizes(count)
