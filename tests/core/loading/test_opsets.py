import numpy as np
import onnx
import pytest

from tests.core.loading.builders import X, assert_refused, load
from tests.support.models import floats, make_model, node
from tests.support.oracles import assert_same, run_plain

NEWEST = max(29, onnx.defs.onnx_opset_version())
NEWEST_IR = max(14, onnx.IR_VERSION)
RELU = [node("Relu", "x", "y")]
SCALER = [node("Scaler", "x", "y", domain="ai.onnx.ml")]


def test_unused_imports_may_have_any_version():
    model = make_model(SCALER, X, "y", opset=99, domains={"my": -1, "other": 2**40})
    assert load(model).opsets[""] == 99


def test_the_default_domain_may_be_spelt_out():
    model = make_model(RELU, X, "y", opset=NEWEST)
    model.opset_import[0].domain, model.ir_version = "ai.onnx", NEWEST_IR
    assert load(model).graph.nodes[0].version == NEWEST


@pytest.mark.parametrize(
    ("nodes", "domains", "words"),
    [
        (RELU, {"": NEWEST + 1}, f"opset {NEWEST + 1} .* newest known is {NEWEST}"),
        (RELU, {"": 0}, "opset 0"),
        (SCALER, {"ai.onnx.ml": 99}, "opset 99 of 'ai.onnx.ml'"),
        ([node("New", "x", "y", domain="my")], {"my": 2**40}, "cannot exist"),
    ],
)
def test_unknown_versions(nodes, domains, words):
    assert_refused(make_model(nodes, X, "y", domains=domains), words)


def test_a_missing_import():
    model = make_model(RELU, X, "y")
    del model.opset_import[:]
    assert_refused(model, "imports no opset")


@pytest.mark.parametrize("version", [0, NEWEST_IR + 1])
def test_unknown_ir_versions(version):
    model = make_model(RELU, X, "y")
    model.ir_version = version
    assert_refused(model, f"IR version {version}")


A, B = floats(2, 3), floats(3)


@pytest.mark.parametrize(
    ("only", "opset", "wanted"),
    [
        (node("Transpose", "a", "y"), 1, A.T),
        (node("Relu", "a", "y", consumed_inputs=[0]), 1, np.maximum(A, 0)),
        (node("Add", "a b", "y", broadcast=1), 6, A + B),
        (node("Gemm", "a a one", "y", broadcast=1, transB=1), 6, A @ A.T + 1),
        (node("Dropout", "a", "y", is_test=1), 6, A),
        (node("PRelu", "a one", "y"), 6, A),
        (node("Reshape", "a", "y", shape=[3, 2]), 4, A.reshape(3, 2)),
        (node("Concat", "a a", "y"), 3, np.hstack([A, A])),
    ],
)
def test_old_operators_that_mean_the_same(only, opset, wanted):
    model = make_model([only], {"a": A}, "y", {"b": B, "one": np.ones(1, np.float32)}, opset=opset)
    assert load(model).graph.nodes[0].version == 7
    assert_same(run_plain(model, {"a": A}), [wanted])


@pytest.mark.parametrize(
    "only",
    [
        node("Add", "a b", "y", broadcast=1, axis=0),
        node("Dropout", "a", "y"),
        node("PRelu", "a b", "y"),
        node("Upsample", "a", "y", height_scale=2.0, width_scale=2.0),
    ],
)
def test_old_operators_that_do_not(only):
    assert_refused(make_model([only], {"a": A, "b": B}, "y", opset=6), "version_converter")
