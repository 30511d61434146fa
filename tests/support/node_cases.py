"""The onnx package's own operator tests."""

import functools
import warnings

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

# Their expected values depend on one random generator, or on one JPEG decoder's rounding.
UNDEFINED = ("test_bernoulli", "test_training_dropout", "test_image_decoder_decode_jpeg")


@functools.cache
def node_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = load_model_tests(kind="node")
    return {case.name: case for case in cases if not case.name.startswith(UNDEFINED)}


def data_sets(case):
    """Each set as feeds by name and a list of expected outputs."""
    for inputs, outputs in case.data_sets:
        names = [info.name for info in case.model.graph.input]
        yield dict(zip(names, map(_plain, inputs), strict=False)), list(map(_plain, outputs))


def relative_tolerance(case, wanted):
    """The case's own bound, or for 16-bit floats two units in the last place."""
    name = wanted.dtype.name if isinstance(wanted, np.ndarray) else ""
    return max(case.rtol, {"bfloat16": 2**-6, "float16": 2**-9}.get(name, 0))


def _plain(value):
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, onnx.TensorProto):
        value = onnx.numpy_helper.to_array(value)
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value, object if value.dtype.kind == "U" else None)
    return value
