"""Checks of one operator: against an oracle, of its symbolic sizes, and of what it refuses."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from epkit_api.dims import static
from epkit_api.errors import EpkitError
from tests.support.lacking import needs_opset
from tests.support.models import single_op
from tests.support.oracles import assert_same, check_inference, run_onnxruntime, run_op


def f32(*numbers):
    return np.array(numbers, np.float32)


def assert_like_onnxruntime(op_type, *arrays, **options):
    wanted = run_onnxruntime(*single_op(op_type, *arrays, **options))
    assert_same(run_op(op_type, *arrays, **options), wanted)


def assert_like_onnx(op_type, *arrays, **options):
    model, feeds = single_op(op_type, *arrays, **options)
    needs_opset(model.opset_import[0].version)
    assert_same(run_op(op_type, *arrays, **options), ReferenceEvaluator(model).run(None, feeds))


def assert_refused(message, op_type, *arrays, **options):
    with pytest.raises(EpkitError, match=message):
        run_op(op_type, *arrays, **options)


def symbolic_shapes(op_type, *arrays, **options):
    """The first input's symbols and the first output's shape, with the other inputs constant."""
    graph = check_inference(*single_op(op_type, *arrays, **options))[-1]
    assert static(graph.inputs[0].shape) is None
    return graph.inputs[0].shape, graph.outputs[0].shape
