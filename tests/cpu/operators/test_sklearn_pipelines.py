"""Exported scikit-learn pipelines, against scikit-learn and against ONNX Runtime."""

import pytest

from tests.support.oracles import assert_same, check_inference, run_onnxruntime, run_plain
from tests.support.sklearn_pipelines import NAMES, exported, with_locale


@pytest.mark.parametrize("name", NAMES)
def test_agrees_with_scikit_learn(name):
    model, feeds, expected = exported(name)
    assert_same(run_plain(model, feeds), expected)
    check_inference(model, feeds)


@pytest.mark.parametrize("name", NAMES)
def test_agrees_with_onnxruntime(name):
    model, feeds, _ = exported(name)
    assert_same(run_plain(model, feeds), run_onnxruntime(with_locale(model, "C"), feeds))
